//! Functions whose names are thousands of bytes long.

pub struct Pair<A, B>(A, B);

type Twice<T> = Pair<Pair<T, T>, Pair<T, T>>;

#[inline(always)]
fn inlined<T>() {
    std::hint::black_box(size_of::<T>());
}

#[inline(never)]
fn outlined<T>() {
    inlined::<T>();
}

#[unsafe(no_mangle)]
pub extern "C" fn entry() {
    outlined::<Twice<Twice<Twice<Twice<u8>>>>>();
    std::hint::black_box(0);
}
