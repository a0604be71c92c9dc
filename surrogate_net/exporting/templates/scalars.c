/* A guard's comparisons turn NaN away, unless the compiler may assume that there is none. */
#if defined(__GNUC__) && !defined(__NVCOMPILER) && !defined(__INTEL_COMPILER) && !defined(__INTEL_LLVM_COMPILER)
enum { NAME_compares_nan = !__FINITE_MATH_ONLY__ };
#else
enum { NAME_compares_nan = 0 };
#endif

/* These keep NaN under -ffast-math, fuse products and sums under -std=c99, and keep limits from becoming branches. */
#if defined(__clang__) && __clang_major__ >= 12 && (defined(__x86_64__) || __clang_major__ >= 16)
#pragma float_control(precise, on)
#pragma clang fp contract(fast)
#elif defined(__GNUC__) && !defined(__clang__) && !defined(__NVCOMPILER) && !defined(__INTEL_COMPILER)
#pragma GCC optimize("no-fast-math", "no-trapping-math", "no-tree-pre", "no-tree-ter", "fp-contract=fast")
/* Loops alone are vectorised, since pairs of numbers would leave lanes that may raise a trap. */
#pragma GCC optimize("tree-loop-vectorize", "no-tree-slp-vectorize")
#define NAME_GCC
#endif

#ifdef __GNUC__
#define EDDYFOLD_INLINE static inline __attribute__((always_inline, unused))
#define EDDYFOLD_ALIGNED __attribute__((aligned(64)))
#else
#define EDDYFOLD_INLINE static inline
#define EDDYFOLD_ALIGNED
#endif

#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__NVCOMPILER) && !defined(__INTEL_COMPILER) && !defined(__CUDACC__)
#define EDDYFOLD_SHORT_LOOP _Pragma("GCC unroll 3")
#else
#define EDDYFOLD_SHORT_LOOP
#endif

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
#define restrict __restrict
#endif

/* These work on the bits, so that no compiler flag can lose a NaN, and they take no branch. */
EDDYFOLD_INLINE BITS NAME_bits(REAL x) { BITS n; memcpy(&n, &x, sizeof n); return n; }
EDDYFOLD_INLINE REAL NAME_real(BITS n) { REAL x; memcpy(&x, &n, sizeof x); return x; }
EDDYFOLD_INLINE int{{ bits }}_t NAME_size(REAL x) { return (int{{ bits }}_t)(NAME_bits(x) & INT{{ bits }}_MAX); }
EDDYFOLD_INLINE REAL NAME_nan_if(int test, REAL x) { return NAME_real(NAME_bits(x) | (0 - (BITS)test)); }
EDDYFOLD_INLINE REAL NAME_or_nan(REAL a, REAL b) { return NAME_nan_if(NAME_size(b) > {{ infinity }}, a); }
EDDYFOLD_INLINE REAL NAME_sqrt(REAL x) { return NAME_nan_if(x < 0, sqrt{{ f }}(fabs{{ f }}(x))); }
EDDYFOLD_INLINE int32_t NAME_not_finite(REAL x)
{
    return NAME_compares_nan ? 0 : (int32_t)((NAME_size(x) + ((BITS)1 << {{ mantissa }})) >> {{ bits - 1 }});
}

/* A limit gives its first operand if either is NaN. With fast maths, compilers other than gcc may swap the two. */
#ifdef NAME_GCC
#define NAME_LIMITED(or_nan, result, a) (result)
#else
#define NAME_LIMITED(or_nan, result, a) (NAME_compares_nan ? (result) : or_nan(result, a))
#endif
{% for limit, test in [("max", "a < b"), ("min", "b < a")] %}

EDDYFOLD_INLINE REAL NAME_{{ limit }}_or_first(REAL a, REAL b)
{
#if defined(NAME_GCC) && __GNUC__ >= 9 && defined(__SSE2__) && !defined(EDDYFOLD_PORTABLE) && !defined(__CUDACC__)
    __asm__("" : "+x"(a), "+x"(b)); /* gcc makes a branch of a limit that it knows to be a constant */
#endif
    return NAME_LIMITED(NAME_or_nan, {{ test }} ? b : a, a);
}
{% endfor %}

EDDYFOLD_INLINE REAL NAME_select(int test, REAL a, REAL b) { return test ? a : b; }
EDDYFOLD_INLINE REAL NAME_floor(REAL x) { return (REAL)(int32_t)x; } /* of a number that is not negative */
EDDYFOLD_INLINE ptrdiff_t NAME_least(ptrdiff_t a, ptrdiff_t b) { return b < a ? b : a; }
EDDYFOLD_INLINE int32_t NAME_held(uint32_t n, uint32_t last) { return (int32_t)(n < last ? n : last); }
EDDYFOLD_INLINE int32_t NAME_biased(REAL x) { return (int32_t)NAME_max_or_first(0, x + {{ bias }}.5{{ f }}); }
EDDYFOLD_INLINE REAL NAME_nearest(REAL x) { return (REAL)(NAME_biased(x) - {{ bias }}); }
EDDYFOLD_INLINE REAL NAME_two_to_nearest(REAL x) { return NAME_real((BITS)NAME_biased(x) << {{ mantissa }}); }
