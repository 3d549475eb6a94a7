// Long names in little room.

/** Go's import path or Java's package as `a/b/`, namespaces as `a::b::`, or Java's package as `a.b.`. Each leaves the
 * last qualifier, which is mostly a type. */
const QUALIFIERS = /^(?:(?:[\w.~-]+\/)+(?=[\w$-]+\.)|(?:\w+::)+(?=\w+(?:::|<))|(?:[a-z]\w*\.){2,}(?=[A-Z][\w$]*\.))/;

/** Drops the start of a name that is longer than there is room for, since the end tells more.
 * @param {string} name @param {number} letters @returns {string} */
export const shortName = (name, letters) => (name.length > letters ? name.replace(QUALIFIERS, "…") : name);
