#include "libaccel/cpu/sketch.h"

enum {
    SAMPLE_ROWS = 128,
    FINEST = 256
};

/* The most parts to a step with which a sum of products of codes fits 31 bits. */
static int64_t fineness_for(int64_t columns)
{
    return min(FINEST, INT32_MAX / ((int64_t)LARGEST_CODE * LARGEST_CODE * columns));
}

bool sketch_repays(const table *X, int64_t seeds)
{
    return X->columns >= 24 && X->rows >= 2 * SAMPLE_ROWS && seeds >= 8 &&
           fineness_for(X->columns) >= 1;
}

sketch sketch_create(arena *memory, int64_t columns, void *panels)
{
    sketch s = {columns, divide_up(columns, 2), .panels = panels};
    s.middles = arena_alloc(memory, columns, sizeof *s.middles);
    s.candidates = arena_alloc_zeroed(memory, s.pairs, sizeof *s.candidates);
    s.fineness = (float)fineness_for(columns);
    /* Half a fine step in each column, and the rounding of the arithmetic before that. */
    s.candidate_error = sqrtf((float)columns) * (0.5F / s.fineness + 0x1p-12F);
    return s;
}

void sketch_choose_steps(sketch *s, const float *images, int64_t rows)
{
    enum {
        LINE = 16
    };
    float widest = 0;
    for (int64_t first = 0; first < s->columns; first += LINE) {
        const int64_t count = min(LINE, s->columns - first);
        float lows[LINE], highs[LINE];
        for (int sample = 0; sample < SAMPLE_ROWS; sample++) {
            const float *values = images + random_below(0, sample, rows) * s->columns + first;
            for (int64_t c = 0; c < count; c++) {
                lows[c] = sample && lows[c] < values[c] ? lows[c] : values[c];
                highs[c] = sample && highs[c] > values[c] ? highs[c] : values[c];
            }
        }
        for (int64_t c = 0; c < count; c++) {
            s->middles[first + c] = (lows[c] + highs[c]) / 2;
            widest = fmaxf(widest, highs[c] - lows[c]);
        }
    }
    s->per_step = widest > 0x1p-30F ? 2 * LARGEST_CODE / widest : 0;
}

double sketch_resolution(const sketch *s)
{
    /* About thirty times a row's error. */
    return s->per_step ? 8 * sqrt((double)s->columns) / s->per_step : INFINITY;
}

void sketch_candidate(sketch *s, const float *image, int64_t index)
{
    const float largest = LARGEST_CODE * s->fineness, per_fine_step = s->per_step * s->fineness;
    int64_t squares = 0;
    for (int64_t c = 0; c < s->columns; c++) {
        const float steps = (image[c] - s->middles[c]) * per_fine_step;
        const float held = steps < -largest ? -largest : steps > largest ? largest : steps;
        const int16_t code = (int16_t)(held + copysignf(0.5F, held));
        s->candidates[c / 2][index][c % 2] = code;
        squares += (int64_t)code * code;
    }
    s->candidate_squares[index] = (float)squares / (s->fineness * s->fineness);
}
