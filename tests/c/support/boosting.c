#include "boosting.h"

#include <math.h>

boosting_case *boosting_problem(int64_t rows, accel_loss loss, int classes)
{
    static const uint8_t categorical[BOOSTING_COLUMNS] = {[CATEGORICAL_COLUMN] = 1};
    boosting_case *c = scratch(1, sizeof *c);
    c->values = scratch(rows * BOOSTING_COLUMNS, sizeof *c->values);
    c->y = scratch(rows, sizeof *c->y);
    for (int64_t row = 0; row < rows; row++) {
        double *x = c->values + row * BOOSTING_COLUMNS;
        for (int column = 0; column < BOOSTING_COLUMNS; column++)
            x[column] = uniform();
        const int category = (int)(12 * x[CATEGORICAL_COLUMN]);
        x[CATEGORICAL_COLUMN] = 2.5 * category - 7;
        const double signal = (x[0] + x[9] * x[1] + (category % 3 == 0) + 0.3 * uniform()) / 3.3;
        c->y[row] = classes ? floor(signal * classes) : 0.01 + 10 * signal;
        if (uniform() < 0.2)
            x[row % 3] = NAN;
    }
    c->X = accel_matrix_f64(c->values, rows, BOOSTING_COLUMNS);
    c->examples = (accel_examples){&c->X, .y = c->y};
    accel_boosting_options_init(&c->options, sizeof c->options);
    c->options.loss = loss;
    c->options.quantile = 0.8;
    c->options.rounds = 4;
    c->options.categorical = categorical;
    return c;
}

void assert_same_model(const accel_forest *a, const accel_forest *b)
{
    const accel_ensemble *one = accel_forest_ensemble(a), *other = accel_forest_ensemble(b);
    cr_assert_eq(one->tree_count, other->tree_count);
    cr_assert_eq(one->classes, other->classes);
    cr_assert_eq(one->set_count, other->set_count);
    const int64_t scores = one->classes > 2 ? one->classes : 1;
    cr_assert(same_bytes(one->start, other->start, scores * sizeof *one->start));
    if (one->set_count)
        cr_assert(same_bytes(one->sets, other->sets, one->set_count * sizeof *one->sets));
    for (int64_t t = 0; t < one->tree_count; t++) {
        const accel_tree *tree = &one->trees[t], *twin = &other->trees[t];
        cr_assert_eq(tree->node_count, twin->node_count);
        cr_assert(same_bytes(tree->nodes, twin->nodes, tree->node_count * sizeof *tree->nodes));
        cr_assert(same_bytes(tree->values, twin->values, tree->node_count * sizeof *tree->values));
    }
}
