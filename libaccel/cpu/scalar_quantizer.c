#include "libaccel/cpu/scalar_quantizer.h"

enum {
    SAMPLE_ROWS = 128,
    MAX_SUBDIVISIONS = 256
};

/* The most subdivisions of a step for which a dot product of codes fits in 31 bits. */
static int64_t subdivisions_for(int64_t columns)
{
    return min(MAX_SUBDIVISIONS, INT32_MAX / ((int64_t)MAX_CODE * MAX_CODE * columns));
}

bool quantizer_is_worthwhile(const table *X, int64_t seeds)
{
    return X->columns >= 24 && X->rows >= 2 * SAMPLE_ROWS && seeds >= 8 &&
           subdivisions_for(X->columns) >= 1;
}

scalar_quantizer quantizer_create(arena *memory, int64_t columns, void *panels)
{
    scalar_quantizer s = {columns, divide_up(columns, 2), .panels = panels};
    s.midpoints = arena_alloc(memory, columns, sizeof *s.midpoints);
    s.candidates = arena_alloc_zeroed(memory, s.pairs, sizeof *s.candidates);
    s.subdivisions = (float)subdivisions_for(columns);
    /* Half a subdivision in each column, plus the rounding error of the arithmetic before that. */
    s.candidate_error = sqrtf((float)columns) * (0.5F / s.subdivisions + 0x1p-12F);
    return s;
}

void quantizer_train(scalar_quantizer *s, const float *normalized, int64_t rows)
{
    enum {
        LINE = 16
    };
    float widest = 0;
    for (int64_t first = 0; first < s->columns; first += LINE) {
        const int64_t count = min(LINE, s->columns - first);
        float lows[LINE], highs[LINE];
        for (int sample = 0; sample < SAMPLE_ROWS; sample++) {
            const float *values = normalized + random_below(0, sample, rows) * s->columns + first;
            for (int64_t c = 0; c < count; c++) {
                lows[c] = sample && lows[c] < values[c] ? lows[c] : values[c];
                highs[c] = sample && highs[c] > values[c] ? highs[c] : values[c];
            }
        }
        for (int64_t c = 0; c < count; c++) {
            s->midpoints[first + c] = (lows[c] + highs[c]) / 2;
            widest = fmaxf(widest, highs[c] - lows[c]);
        }
    }
    s->per_step = widest > 0x1p-30F ? 2 * MAX_CODE / widest : 0;
}

double quantizer_resolution(const scalar_quantizer *s)
{
    /* About thirty times a row's error. */
    return s->per_step ? 8 * sqrt((double)s->columns) / s->per_step : INFINITY;
}

void quantizer_encode_candidate(scalar_quantizer *s, const float *normalized, int64_t index)
{
    const float largest = MAX_CODE * s->subdivisions,
                per_subdivision = s->per_step * s->subdivisions;
    int64_t squares = 0;
    for (int64_t c = 0; c < s->columns; c++) {
        const float steps = (normalized[c] - s->midpoints[c]) * per_subdivision;
        const float clamped = steps < -largest ? -largest : steps > largest ? largest : steps;
        const int16_t code = (int16_t)(clamped + copysignf(0.5F, clamped));
        s->candidates[c / 2][index][c % 2] = code;
        squares += (int64_t)code * code;
    }
    s->candidate_squares[index] = (float)squares / (s->subdivisions * s->subdivisions);
}
