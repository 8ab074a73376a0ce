/* accel_knn_impute(), on rows whose nearest donors are plain to see. */
#include "../support/support.h"

#include <math.h>

TestSuite(impute, .init = set_up, .fini = tear_down);

static double fitted_values[] = {0, 10, NAN, 1, 20, NAN, 3, 60, NAN, 0.2, NAN, NAN};
static float query_values[] = {0.25F, NAN, NAN, NAN, NAN, 7, 3, NAN, 1};

Test(impute, a_value_is_the_mean_of_its_nearest_donors)
{
    const accel_matrix fitted = accel_matrix_f64(fitted_values, 4, 3);
    const accel_matrix X = accel_matrix_f32(query_values, 3, 3);
    accel_impute_options o;
    accel_impute_options_init(&o, sizeof o);
    o.k = 2;
    for (layout how = 0; how < LAYOUT_COUNT; how++) {
        const accel_matrix stored = with_layout(&fitted, how);
        float out[3][3];
        o.by_distance = false;
        ASSERT_OK(accel_knn_impute(context, &X, &stored, &o, out));
        cr_assert(out[0][0] == 0.25F && out[0][1] == 15 && out[2][1] == 40);
        cr_assert(isnan(out[0][2]), "a column without donors");
        cr_assert(out[1][0] == 1.05F && out[1][1] == 30 && out[1][2] == 7, "no shared column");
        o.by_distance = true;
        ASSERT_OK(accel_knn_impute(context, &X, &stored, &o, out));
        cr_assert(out[0][1] == 12.5F && out[2][1] == 60);
    }
}

Test(impute, bad_input_is_refused)
{
    accel_matrix fitted = accel_matrix_f64(fitted_values, 4, 3);
    const accel_matrix X = accel_matrix_f32(query_values, 3, 3);
    accel_impute_options o;
    accel_impute_options_init(&o, sizeof o);
    float out[9];
#define IMPUTE accel_knn_impute(context, &X, &fitted, &o, out)
    ASSERT_REFUSES(o.k, 0, IMPUTE, "k must");
    ASSERT_REFUSES(fitted.columns, 2, IMPUTE, "columns");
    ASSERT_REFUSES(fitted_values[4], INFINITY, IMPUTE, "fitted contains infinity, at index 4");
    ASSERT_REFUSES(query_values[8], -INFINITY, IMPUTE, "X contains infinity");
    ASSERT_INVALID(accel_knn_impute(context, &X, NULL, &o, out));
    ASSERT_INVALID(accel_knn_impute(context, NULL, &fitted, &o, out));
    ASSERT_INVALID(accel_knn_impute(context, &X, &fitted, &o, NULL));
    fitted_values[0] = 1e200;
    ASSERT_STATUS(IMPUTE, ACCEL_UNSUPPORTED);
}
