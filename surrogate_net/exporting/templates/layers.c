{% macro sums(kind, number, vector, width, load, store, splat) %}
{% set whole = kind == "integer" %}
{% set per_word = ", int per_word" if whole else "" %}
{% set add = "NAME_add_products({0}, {1}, {2}, per_word)" if whole else "{0} + {1}*{2}" %}
/* The sums of up to six neurons over a block, held in registers. */
EDDYFOLD_INLINE void NAME_{{ kind }}_sums(
    int neurons, const {{ number }} *w, ptrdiff_t stride, ptrdiff_t inputs, const {{ number }} *x, {{ vector }} *sums{{ per_word }})
{
    enum { count = NAME_LANES/{{ width }} };
    {{ vector }} s[6][count];
    NAME_UNROLL for (int j = 0; j < neurons; j++) {
        NAME_UNROLL for (int r = 0; r < count; r++) s[j][r] = {{ splat }}({{ "0" if whole else "w[stride*inputs + j]" }});
    }
    for (ptrdiff_t c = 0; c < inputs; c++) {
        NAME_UNROLL for (int j = 0; j < neurons; j++) {
            const {{ vector }} weight = {{ splat }}(w[stride*c + j]);
            NAME_UNROLL for (int r = 0; r < count; r++) {
                s[j][r] = {{ add.format("s[j][r]", load ~ "(x + NAME_LANES*c + " ~ width ~ "*r)", "weight") }};
            }
        }
    }
    NAME_UNROLL for (int j = 0; j < neurons; j++) {
        NAME_UNROLL for (int r = 0; r < count; r++) sums[count*j + r] = s[j][r];
    }
}

/* The sums of up to eight vectors of neurons at one point. With fewer, each is summed in parts that can overlap. */
EDDYFOLD_INLINE void NAME_{{ kind }}_strip(
    int count, const {{ number }} *w, ptrdiff_t stride, ptrdiff_t inputs, const {{ number }} *x, {{ number }} *y{{ per_word }})
{
    const int parts = count > 4 || inputs < 4 ? 1 : count > 2 || inputs < 12 ? 2 : 4;
    {{ vector }} s[4][8];
    NAME_UNROLL for (int p = 0; p < parts; p++) {
        NAME_UNROLL for (int r = 0; r < count; r++) s[p][r] = {{ "" if whole else "p == 0 ? NAME_load(w + stride*inputs + NAME_WIDTH*r) : " }}{{ splat }}(0);
    }
{% for header, count, first in [("for (ptrdiff_t c = 0; c + parts <= inputs; c += parts)", "parts", "c"), ("if (inputs % parts)", "inputs % parts", "inputs - inputs % parts")] %}
    {{ header }} {
        NAME_UNROLL for (int p = 0; p < {{ count }}; p++) {
            const ptrdiff_t k = {{ first }} + p;
            NAME_UNROLL for (int r = 0; r < count; r++) {
                s[p][r] = {{ add.format("s[p][r]", splat ~ "(x[k])", load ~ "(w + stride*k + " ~ width ~ "*r)") }};
            }
        }
    }
{% endfor %}
    NAME_UNROLL for (int r = 0; r < count; r++) {
        const {{ vector }} half = parts > 1 ? s[0][r] + s[1][r] : s[0][r];
        {{ store }}(y + {{ width }}*r, parts > 2 ? half + (s[2][r] + s[3][r]) : half);
    }
}

EDDYFOLD_INLINE void NAME_{{ kind }}_layer(
    ptrdiff_t neurons, const {{ number }} *w, ptrdiff_t stride, ptrdiff_t inputs, const {{ number }} *x, {{ number }} *y{{ per_word }})
{
    const ptrdiff_t count = (neurons + {{ width }} - 1)/{{ width }}, rest = count % 8, last = {{ width }}*(count - rest);
{% set more = ", per_word" if whole else "" %}
    for (ptrdiff_t j = 0; j < last; j += 8*{{ width }}) NAME_{{ kind }}_strip(8, w + j, stride, inputs, x, y + j{{ more }});
    if (rest) NAME_{{ kind }}_strip((int)rest, w + last, stride, inputs, x, y + last{{ more }});
}
{%- endmacro %}
#define NAME_EACH(r) NAME_UNROLL for (r = 0; r < NAME_REGISTERS; r++)

/* A layer's weights are a table with a row for each input and a column for each neuron. A last row has the biases. */
{{ sums("real", "REAL", "NAME_vector", "NAME_WIDTH", "NAME_load", "NAME_store", "NAME_splat") }}

EDDYFOLD_INLINE void NAME_sparse_strip(
    int count, const REAL *w, ptrdiff_t stride, ptrdiff_t inputs, const int32_t *order, ptrdiff_t n, const REAL *x, REAL *y)
{
    NAME_vector s[8];
    NAME_UNROLL for (int r = 0; r < count; r++) s[r] = NAME_load(w + stride*inputs + NAME_WIDTH*r);
    for (ptrdiff_t k = 0; k < n; k++) {
        const ptrdiff_t c = order[k];
        NAME_UNROLL for (int r = 0; r < count; r++) s[r] += x[c]*NAME_load(w + stride*c + NAME_WIDTH*r);
    }
    NAME_UNROLL for (int r = 0; r < count; r++) NAME_store(y + NAME_WIDTH*r, s[r]);
}

/* A layer after a ReLU, at one point. Its time goes on reading weights, so it skips those of the inputs that are 0. */
EDDYFOLD_INLINE void NAME_sparse_layer(
    ptrdiff_t neurons, const REAL *w, ptrdiff_t stride, ptrdiff_t inputs, const REAL *x, REAL *y, int32_t *order)
{
    const ptrdiff_t count = (neurons + NAME_WIDTH - 1)/NAME_WIDTH, rest = count % 8, last = NAME_WIDTH*(count - rest);
    ptrdiff_t n = 0;
    for (int32_t c = 0; c < inputs; c++) {
        order[n] = c;
        n += NAME_bits(x[c]) != 0;
    }
    for (ptrdiff_t j = 0; j < last; j += 8*NAME_WIDTH) NAME_sparse_strip(8, w + j, stride, inputs, order, n, x, y + j);
    if (rest) NAME_sparse_strip((int)rest, w + last, stride, inputs, order, n, x, y + last);
}
{% if has_integers %}

/* An integer layer rounds its inputs to levels. A word holds two levels or weights of 16 bits, or four of 8. */
#ifdef NAME_BYTES
#define NAME_WORDS (NAME_BYTES/4)
typedef int32_t NAME_words __attribute__((vector_size(NAME_BYTES)));
typedef int32_t NAME_any_words __attribute__((vector_size(NAME_BYTES), aligned(4), may_alias));
typedef int32_t NAME_any_wholes __attribute__((vector_size(4*NAME_WIDTH), aligned(4), may_alias));
EDDYFOLD_INLINE NAME_words NAME_load_words(const int32_t *x) { return *(const NAME_any_words *)x; }
EDDYFOLD_INLINE void NAME_store_words(int32_t *y, NAME_words v) { *(NAME_any_words *)y = v; }
EDDYFOLD_INLINE NAME_words NAME_splat_word(int32_t x) { const NAME_words zero = {0}; return x + zero; }
#define NAME_store_wholes(y, v) (*(NAME_any_wholes *)(y) = __builtin_convertvector(v, NAME_wholes))
#define NAME_as_real(x) __builtin_convertvector(*(const NAME_any_wholes *)(x), NAME_vector)

/* The nearest whole numbers. One that is negative, huge or NaN has a bit above those of any level. */
EDDYFOLD_INLINE NAME_pattern NAME_level(NAME_vector x)
{
    NAME_HIDE(x);
    return (NAME_pattern)(x + NAME_ROUNDER) ^ NAME_bits(NAME_ROUNDER);
}
#else
#define NAME_WORDS 1
typedef int32_t NAME_words;
typedef uint32_t NAME_pattern;
EDDYFOLD_INLINE int32_t NAME_load_words(const int32_t *x) { int32_t word; memcpy(&word, x, 4); return word; }
EDDYFOLD_INLINE void NAME_store_words(int32_t *y, int32_t word) { memcpy(y, &word, 4); }
#define NAME_splat_word NAME_splat
#define NAME_store_wholes(y, v) NAME_store_words(y, (int32_t)(v))
#define NAME_as_real(x) ((REAL)*(x))

EDDYFOLD_INLINE uint32_t NAME_level(REAL x)
{
    return (uint32_t)(int32_t)NAME_min_or_first(NAME_max_or_first(0, x + 1.5{{ f }}), 65536) - 1;
}
#endif

#if defined(NAME_X86) && (NAME_BYTES == 64 ? defined(__AVX512VNNI__) : NAME_BYTES == 32 && defined(__AVXVNNI__))
#define NAME_MOST_PER_WORD 4
#else
#define NAME_MOST_PER_WORD 2
#endif

EDDYFOLD_INLINE NAME_words NAME_add_products(NAME_words sums, NAME_words levels, NAME_words weights, int per_word)
{
    (void)per_word;
#if NAME_MOST_PER_WORD == 4
    const NAME_INTEGERS s = (NAME_INTEGERS)sums, a = (NAME_INTEGERS)levels, b = (NAME_INTEGERS)weights;
#if NAME_BYTES == 64
    return (NAME_words)(per_word == 4 ? _mm512_dpbusd_epi32(s, a, b) : _mm512_dpwssd_epi32(s, a, b));
#else
    return (NAME_words)(per_word == 4 ? _mm256_dpbusd_avx_epi32(s, a, b) : _mm256_dpwssd_avx_epi32(s, a, b));
#endif
#elif defined(NAME_X86)
    return (NAME_words)NAME_X86(add_epi32)((NAME_INTEGERS)sums, NAME_X86(madd_epi16)((NAME_INTEGERS)levels, (NAME_INTEGERS)weights));
#elif defined(NAME_NEON)
    sums = vmlal_s16(sums, vmovn_s32(levels), vmovn_s32(weights));
    return vmlal_s16(sums, vshrn_n_s32(levels, 16), vshrn_n_s32(weights, 16));
#else /* unsigned, since the sums of a point that is out of range may overflow */
    return (int32_t)((uint32_t)sums + (uint32_t)((int16_t)levels*(int16_t)weights) + (uint32_t)((levels >> 16)*(weights >> 16)));
#endif
}

/* The sum of neuron g of a group, at vector r of a block. */
EDDYFOLD_INLINE NAME_vector NAME_sum_as_real(const NAME_words *sums, ptrdiff_t g, ptrdiff_t r)
{
    return NAME_as_real((const int32_t *)sums + NAME_LANES*g + NAME_WIDTH*r);
}

/* For each vector of a block, the bits of all its levels so far, and the word that is being filled. */
typedef struct { NAME_pattern seen[NAME_REGISTERS], word[NAME_REGISTERS]; } NAME_packer;

EDDYFOLD_INLINE void NAME_start(NAME_packer *packer)
{
    const NAME_pattern zero = {0};
    NAME_UNROLL for (int r = 0; r < NAME_REGISTERS; r++) packer->seen[r] = packer->word[r] = zero;
}

/* Round input j + g, where j starts a word. A full word goes to the slots y. */
EDDYFOLD_INLINE void NAME_pack(NAME_vector x, size_t j, size_t g, size_t r, size_t per_word, NAME_packer *packer, REAL *y)
{
    const NAME_pattern level = NAME_level(x);
    packer->seen[r] |= level;
    packer->word[r] = g % per_word ? packer->word[r] | level << (int)(32/per_word*(g % per_word)) : level;
    if (g % per_word == per_word - 1) {
        NAME_store_wholes((int32_t *)y + NAME_LANES*(j/per_word + g/per_word) + NAME_WIDTH*r, packer->word[r]);
    }
}

/* Mark the points at which a level had too many bits. */
EDDYFOLD_INLINE void NAME_mark(const NAME_packer *packer, int bits, int32_t *marks)
{
    int32_t found[NAME_LANES];
    NAME_UNROLL for (int r = 0; r < NAME_REGISTERS; r++) {
        NAME_store_wholes(found + NAME_WIDTH*r, (NAME_pattern)(packer->seen[r] >> bits != 0));
    }
    EDDYFOLD_SHORT_LOOP for (int m = 0; m < NAME_LANES; m++) marks[m] |= found[m];
}

/* Round, pack and test the inputs at one point. */
EDDYFOLD_INLINE void NAME_point_levels(
    const REAL *gain, const REAL *zero, ptrdiff_t inputs, int bits, int per_word, const REAL *x, int32_t *levels, int32_t *marks)
{
    NAME_pattern seen = {0};
    BITS lanes[NAME_WIDTH] = {0}, all = 0;
    for (ptrdiff_t c = 0; c < inputs; c += NAME_WIDTH) {
        const ptrdiff_t n = inputs - c;
        const NAME_pattern level = NAME_level(NAME_first(n, NAME_load(gain + c)*NAME_load_some(x + c, n) + NAME_load(zero + c), NAME_splat(0)));
#ifdef NAME_BYTES
        typedef uint16_t shorts __attribute__((vector_size(2*NAME_WIDTH), aligned(1), may_alias));
        typedef uint8_t bytes __attribute__((vector_size(NAME_WIDTH), aligned(1), may_alias));
        if (per_word == 4) *(bytes *)((char *)levels + c) = __builtin_convertvector(level, bytes);
        else *(shorts *)((char *)levels + 2*c) = __builtin_convertvector(level, shorts);
#else
        levels[c/per_word] = (int32_t)(c % 2 ? (uint32_t)levels[c/2] | level << 16 : level);
#endif
        seen |= level;
    }
    memcpy(lanes, &seen, sizeof seen);
    EDDYFOLD_SHORT_LOOP for (int m = 0; m < NAME_WIDTH; m++) all |= lanes[m];
    *marks |= all >> bits != 0;
}

{{ sums("integer", "int32_t", "NAME_words", "NAME_WORDS", "NAME_load_words", "NAME_store_words", "NAME_splat_word") }}
{% endif %}
