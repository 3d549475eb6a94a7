// Steps through C++ functions whose names need demangling, inlined and not.
#include "stepper.h"

static volatile long sink;

namespace shapes {
namespace {
struct Pen {
    __attribute__((always_inline)) void lift() { sink = 5; }
};
}

template <typename T, int Sides> struct Polygon {
    __attribute__((always_inline)) void grow(T by) { sink = sink + by * Sides; }

    __attribute__((noinline)) void draw(const char *) {
        grow(2);
        auto nested = []() __attribute__((noinline)) { Polygon<long, 4>().grow(1); };
        nested();
        Pen().lift();
        sink = sink + 1;
    }
};
}

shapes::Polygon<int, 3> triangle;
void (shapes::Polygon<int, 3>::*volatile method)(const char *) = &shapes::Polygon<int, 3>::draw;

int main() { STEP((triangle.*method)("")); }
