{% set ps = "ps" if bits == 32 else "pd" %}
{% set piece = 128 // bits %}
/* A vector is one register, and holds WIDTH numbers. A block is LANES points, in REGISTERS vectors.
   With other compilers and processors, or with -DEDDYFOLD_PORTABLE, a vector is one number and the code is plain C99. */
#if defined(EDDYFOLD_PORTABLE) || defined(__CUDACC__) || defined(__NVCOMPILER) || defined(__INTEL_COMPILER)
#elif !(defined(__clang__) && __clang_major__ >= 9) && !(defined(__GNUC__) && __GNUC__ >= 9)
#elif defined(__AVX512BW__)
#define NAME_BYTES 64
#define NAME_X86(operation) _mm512_##operation
#define NAME_INTEGERS __m512i
#elif defined(__AVX2__)
#define NAME_BYTES 32
#define NAME_X86(operation) _mm256_##operation
#define NAME_INTEGERS __m256i
#elif defined(__SSE2__)
#define NAME_BYTES 16
#define NAME_X86(operation) _mm_##operation
#define NAME_INTEGERS __m128i
#elif defined(__AARCH64EL__) && defined(__ARM_NEON)
#define NAME_BYTES 16
#define NAME_NEON(operation) v##operation##q_f{{ bits }}
#endif

#ifdef NAME_BYTES
/* A vector may reach past the values of one point. Those lanes are never used. */
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#ifdef NAME_NEON
#include <arm_neon.h>
#elif NAME_BYTES == 16
#include <emmintrin.h>
#else
#include <immintrin.h>
#endif

#if NAME_BYTES == 64 || defined(NAME_NEON) /* which have 32 registers */
#define NAME_REGISTERS 4
#else
#define NAME_REGISTERS 2
#endif
#define NAME_WIDTH (NAME_BYTES/{{ bits // 8 }})
#define NAME_LANES (NAME_REGISTERS*NAME_WIDTH)
#ifdef __clang__
#define NAME_UNROLL _Pragma("unroll")
#else
#define NAME_UNROLL _Pragma("GCC unroll 32")
#endif

typedef REAL NAME_vector __attribute__((vector_size(NAME_BYTES)));
typedef BITS NAME_pattern __attribute__((vector_size(NAME_BYTES)));
typedef int32_t NAME_wholes __attribute__((vector_size(4*NAME_WIDTH)));
typedef REAL NAME_unaligned __attribute__((vector_size(NAME_BYTES), aligned({{ bits // 8 }}), may_alias));
typedef REAL NAME_piece __attribute__((vector_size(16), aligned({{ bits // 8 }}), may_alias));

EDDYFOLD_INLINE NAME_vector NAME_load(const REAL *x) { return *(const NAME_unaligned *)x; }
EDDYFOLD_INLINE void NAME_store(REAL *y, NAME_vector v) { *(NAME_unaligned *)y = v; }
EDDYFOLD_INLINE NAME_vector NAME_splat(REAL x) { const NAME_vector zero = {0}; return x - zero; }
#define NAME_v_select(test, a, b) NAME_blend((NAME_pattern)(test), a, b)
EDDYFOLD_INLINE NAME_vector NAME_blend(NAME_pattern mask, NAME_vector a, NAME_vector b)
{
    return (NAME_vector)((mask & (NAME_pattern)a) | (~mask & (NAME_pattern)b));
}

#ifdef NAME_NEON
#define NAME_HIDE(v) __asm__("" : "+w"(v))
#define NAME_ZIP_LOW NAME_NEON(zip1)
#define NAME_ZIP_HIGH NAME_NEON(zip2)
#define NAME_ROOT NAME_NEON(sqrt)
#define NAME_MAX(b, a) NAME_v_select(a < b, b, a)
#define NAME_MIN(b, a) NAME_v_select(b < a, b, a)
#else
#define NAME_HIDE(v) __asm__("" : "+v"(v))
#define NAME_ZIP_LOW NAME_X86(unpacklo_{{ ps }})
#define NAME_ZIP_HIGH NAME_X86(unpackhi_{{ ps }})
#define NAME_ROOT NAME_X86(sqrt_{{ ps }})
#define NAME_MAX NAME_X86(max_{{ ps }})
#define NAME_MIN NAME_X86(min_{{ ps }})
#endif

/* Adding ROUNDER leaves the nearest whole number in the lowest bits. No flag may let the compiler undo the sum. */
#define NAME_ROUNDER {{ 1.5 * 2.0 ** mantissa }}{{ f }}
EDDYFOLD_INLINE NAME_vector NAME_rounded(NAME_vector x)
{
    x += NAME_ROUNDER + {{ bias }};
    NAME_HIDE(x);
    return x;
}

EDDYFOLD_INLINE NAME_vector NAME_v_nearest(NAME_vector x)
{
    x = NAME_rounded(x) - (NAME_ROUNDER + {{ bias }});
    NAME_HIDE(x);
    return x;
}

EDDYFOLD_INLINE NAME_vector NAME_v_two_to_nearest(NAME_vector x)
{
    return (NAME_vector)((NAME_pattern)NAME_rounded(x) << {{ mantissa }});
}

EDDYFOLD_INLINE NAME_vector NAME_v_floor(NAME_vector x)
{
#if NAME_BYTES > 16
    return NAME_X86(floor_{{ ps }})(x);
#else
    return __builtin_convertvector(__builtin_convertvector(x, NAME_wholes), NAME_vector);
#endif
}

EDDYFOLD_INLINE NAME_vector NAME_v_abs(NAME_vector x) { return (NAME_vector)((NAME_pattern)x & INT{{ bits }}_MAX); }

EDDYFOLD_INLINE NAME_vector NAME_v_or_nan(NAME_vector a, NAME_vector b)
{
    return (NAME_vector)((NAME_pattern)a | (NAME_pattern)((NAME_pattern)NAME_v_abs(b) > {{ infinity }}));
}

{% for limit in ("max", "min") %}
EDDYFOLD_INLINE NAME_vector NAME_v_{{ limit }}_or_first(NAME_vector a, NAME_vector b)
{
    return NAME_LIMITED(NAME_v_or_nan, (NAME_vector)NAME_{{ limit|upper }}(b, a), a);
}

{% endfor %}
/* The root of the magnitude raises no trap. */
EDDYFOLD_INLINE NAME_vector NAME_v_sqrt(NAME_vector x)
{
    return (NAME_vector)((NAME_pattern)NAME_ROOT(NAME_v_abs(x)) | (NAME_pattern)(x < 0));
}
{% for function, (spelling, arguments) in library.items() %}

EDDYFOLD_INLINE NAME_vector NAME_v_{{ function }}(NAME_vector {{ arguments|join(", NAME_vector ") }})
{
    for (int m = 0; m < NAME_WIDTH; m++) a[m] = {{ spelling }}({{ arguments|join("[m], ") }}[m]);
    return a;
}
{% endfor %}

/* The first n lanes of a, and the others of b. */
EDDYFOLD_INLINE NAME_vector NAME_first(ptrdiff_t n, NAME_vector a, NAME_vector b)
{
    static const REAL numbers[] = { {{- range(512 // bits)|join(", ") -}} };
    if (n >= NAME_WIDTH) return a;
    a = NAME_v_select(NAME_load(numbers) < (REAL)n, a, b);
    NAME_HIDE(a); /* or clang leaves any number in the lanes that are not used, and that may raise a trap */
    return a;
}

/* Transpose each square of {{ piece }} pieces. A piece is 128 bits; shuffles across pieces are slower. */
EDDYFOLD_INLINE void NAME_transpose(NAME_vector v[{{ piece }}])
{
    NAME_UNROLL for (int pass = 0; pass < {{ piece // 2 }}; pass++) {
        const NAME_vector old[] = { {%- for k in range(piece) %}v[{{ k }}]{{ ", " if not loop.last }}{% endfor -%} };
        NAME_UNROLL for (int k = 0; k < {{ piece // 2 }}; k++) {
            v[2*k] = NAME_ZIP_LOW(old[k], old[k + {{ piece // 2 }}]);
            v[2*k + 1] = NAME_ZIP_HIGH(old[k], old[k + {{ piece // 2 }}]);
        }
    }
}

/* The pieces of a vector belong to rows m, m + {{ piece }}, and so on. */
#define NAME_PIECE(n) (*(NAME_piece *)(x + stride*(places ? places[m + {{ piece }}*n] : m + {{ piece }}*n)))
EDDYFOLD_INLINE NAME_vector NAME_join(const REAL *x, ptrdiff_t stride, const ptrdiff_t *places, ptrdiff_t m)
{
#if NAME_BYTES == 64
    __m512 v = _mm512_insertf32x4(_mm512_castps128_ps512((__m128)NAME_PIECE(0)), (__m128)NAME_PIECE(1), 1);
    return (NAME_vector)_mm512_insertf32x4(_mm512_insertf32x4(v, (__m128)NAME_PIECE(2), 2), (__m128)NAME_PIECE(3), 3);
#elif NAME_BYTES == 32
    return (NAME_vector)_mm256_insertf128_ps(_mm256_castps128_ps256((__m128)NAME_PIECE(0)), (__m128)NAME_PIECE(1), 1);
#else
    return NAME_PIECE(0);
#endif
}

EDDYFOLD_INLINE void NAME_split(REAL *x, ptrdiff_t stride, const ptrdiff_t *places, ptrdiff_t m, NAME_vector v)
{
#if NAME_BYTES == 64
{% for n in range(4) %}
    NAME_PIECE({{ n }}) = (NAME_piece)_mm512_extractf32x4_ps((__m512)v, {{ n }});
{% endfor %}
#elif NAME_BYTES == 32
    NAME_PIECE(0) = (NAME_piece)_mm256_castps256_ps128((__m256)v);
    NAME_PIECE(1) = (NAME_piece)_mm256_extractf128_ps((__m256)v, 1);
#else
    NAME_PIECE(0) = v;
#endif
}

/* Column c of the rows that begin at `starts`. A compiler shares the loads and shuffles among the columns. */
EDDYFOLD_INLINE NAME_vector NAME_column(const REAL *x, int width, int c, const int32_t *starts)
{
    const int left = c - c % {{ piece }} < width - {{ piece }} ? c - c % {{ piece }} : width - {{ piece }};
    ptrdiff_t places[NAME_WIDTH];
    NAME_vector v[{{ piece }}];
    NAME_UNROLL for (int m = 0; m < NAME_WIDTH; m++) places[m] = starts[m];
    NAME_UNROLL for (int k = 0; k < {{ piece }}; k++) v[k] = NAME_join(x + left, 1, places, k);
    NAME_transpose(v);
    return v[c - left];
}

#else /* no vectors */
#define NAME_column(x, width, c, starts) ((x)[*(starts) + c])
#define NAME_WIDTH 1
#define NAME_REGISTERS 32
#define NAME_LANES 32
#define NAME_UNROLL
typedef REAL NAME_vector;
#define NAME_load(x) (*(x))
#define NAME_store(y, v) (*(y) = (v))
#define NAME_splat(x) (x)
#define NAME_HIDE(v) (void)(v)
#define NAME_first(n, a, b) ((void)(n), a)
{% for function in own %}
#define NAME_v_{{ function }} NAME_{{ function }}
{% endfor %}
#define NAME_v_abs fabs{{ f }}
{% for function, (spelling, _) in library.items() %}
#define NAME_v_{{ function }} {{ spelling }}
{% endfor %}
#endif

/* For one point, whose values lie along the vector: only the first n are used. The others repeat a valid one. */
EDDYFOLD_INLINE NAME_vector NAME_load_some(const REAL *x, ptrdiff_t n) { return NAME_first(n, NAME_load(x), NAME_splat(*x)); }
EDDYFOLD_INLINE void NAME_store_some(REAL *y, ptrdiff_t n, NAME_vector v) { NAME_store(y, NAME_first(n, v, NAME_load(y))); }

/* Store whole vectors, since a load that spans several recent stores must wait for them to reach the cache. */
EDDYFOLD_INLINE void NAME_read_point(const REAL *restrict x, ptrdiff_t n, REAL *restrict a)
{
    for (ptrdiff_t c = 0; c + NAME_WIDTH <= n; c += NAME_WIDTH) {
        NAME_vector v = NAME_load(x + c);
        NAME_HIDE(v); /* or the loop becomes a memcpy, in smaller pieces */
        NAME_store(a + c, v);
    }
#ifdef NAME_BYTES
    if (n % NAME_WIDTH) {
        NAME_vector v = NAME_splat(x[n - 1]);
        NAME_UNROLL for (int k = 0; k < n % NAME_WIDTH - 1; k++) v[k] = x[n - n % NAME_WIDTH + k];
        NAME_store(a + n - n % NAME_WIDTH, v);
    }
#endif
}
{% for reads in (true, false) %}

{% if reads %}
/* a[lanes*c + m] = x[stride*row + c] for each c below `width`. The row is places[m], or m if there are no places. */
EDDYFOLD_INLINE void NAME_read(
    ptrdiff_t lanes, const REAL *restrict x, ptrdiff_t stride, ptrdiff_t width, const ptrdiff_t *places, REAL *restrict a)
{% else %}
/* The reverse. */
EDDYFOLD_INLINE void NAME_write(
    ptrdiff_t lanes, REAL *restrict x, ptrdiff_t stride, ptrdiff_t width, const ptrdiff_t *places, const REAL *restrict a)
{% endif %}
{
    ptrdiff_t done = 0;
#ifdef NAME_BYTES
    if (width >= {{ piece }}) {
        for (ptrdiff_t m = 0; m < lanes; m += NAME_WIDTH) {
            for (ptrdiff_t left = 0; left < width; left += {{ piece }}) {
                const ptrdiff_t c = NAME_least(left, width - {{ piece }}); /* the last piece overlaps the one before */
                NAME_vector v[{{ piece }}];
{% if reads %}
                NAME_UNROLL for (int k = 0; k < {{ piece }}; k++) v[k] = NAME_join(x + c, stride, places, m + k);
                NAME_transpose(v);
                NAME_UNROLL for (int k = 0; k < {{ piece }}; k++) NAME_store(a + lanes*(c + k) + m, v[k]);
{% else %}
                NAME_UNROLL for (int k = 0; k < {{ piece }}; k++) v[k] = NAME_load(a + lanes*(c + k) + m);
                NAME_transpose(v);
                NAME_UNROLL for (int k = 0; k < {{ piece }}; k++) NAME_split(x + c, stride, places, m + k, v[k]);
{% endif %}
            }
        }
        return;
    }
{% if reads and piece > 2 %}
    /* The piece of a narrow row reaches into the next row, so the last vector is left to the plain loop. */
    for (; width > 1 && !places && done + NAME_WIDTH < lanes; done += NAME_WIDTH) {
        NAME_vector v[{{ piece }}];
        NAME_UNROLL for (int k = 0; k < {{ piece }}; k++) v[k] = NAME_join(x, stride, NULL, done + k);
        NAME_transpose(v);
        for (ptrdiff_t c = 0; c < width; c++) NAME_store(a + lanes*c + done, v[c]);
    }
{% endif %}
#endif
    EDDYFOLD_SHORT_LOOP for (ptrdiff_t m = done; m < lanes; m++) {
{% set pair = ["a[lanes*c + m]", "x[stride*(places ? places[m] : m) + c]"] %}
        for (ptrdiff_t c = 0; c < width; c++) {{ (pair if reads else pair|reverse)|join(" = ") }};
    }
}
{% endfor %}
