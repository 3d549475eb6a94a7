// Counts the words of a made-up text and prints the commonest. wordcount.data is a recording of it.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 60 << 20, SLOTS = 1 << 20 };

struct entry {
    const char *word;
    uint32_t length, count;
};

static struct entry table[SLOTS];

static inline uint32_t next_random(uint32_t *state) {
    *state = *state * 1664525 + 1013904223;
    return *state >> 16;
}

__attribute__((noinline)) static char *make_text(void) {
    char *text = malloc(TEXT_BYTES + 1);
    uint32_t state = 1;
    for (size_t at = 0, length = 0; at < TEXT_BYTES; at++) {
        uint32_t choice = next_random(&state);
        length = length == 7 || choice % 16 == 0 ? 0 : length + 1;
        text[at] = length ? 'a' + choice / 16 % 6 : ' ';
    }
    text[TEXT_BYTES] = 0;
    return text;
}

static inline uint32_t hash_word(const char *word, size_t length) {
    uint32_t hash = 0;
    for (size_t at = 0; at < length; at++) hash = (hash * 131 + word[at]) % 1000003;
    return hash;
}

static inline struct entry *find_slot(const char *word, size_t length) {
    for (uint32_t slot = hash_word(word, length);; slot++) {
        struct entry *entry = &table[slot % SLOTS];
        if (!entry->word || (entry->length == length && !memcmp(entry->word, word, length))) return entry;
    }
}

__attribute__((noinline)) static void count_words(const char *text) {
    while (*(text += strspn(text, " "))) {
        size_t length = strcspn(text, " ");
        struct entry *entry = find_slot(text, length);
        *entry = (struct entry){entry->word ? entry->word : text, length, entry->count + 1};
        text += length;
    }
}

static int by_count(const void *left, const void *right) {
    return (int)((const struct entry *)right)->count - (int)((const struct entry *)left)->count;
}

int main(void) {
    count_words(make_text());
    qsort(table, SLOTS, sizeof *table, by_count);
    printf("%.*s: %u times\n", (int)table[0].length, table[0].word, table[0].count);
    return 0;
}
