/* The two exact accumulators, against 128-bit integer arithmetic. */
#include "../support/support.h"
#include "libaccel/core/binned_sum.h"
#include "libaccel/core/exact_sum.h"

#include <math.h>

TestSuite(exact_sums, .init = set_up, .fini = tear_down);

enum {
    TERMS = 500,
    SPREAD = 60
};

/* Fills `terms` with whole multiples of 2^exponent, and returns their correctly rounded sum. */
static double make_terms(int exponent, double *terms)
{
    __int128 total = 0;
    for (int i = 0; i < TERMS; i++) {
        const double whole = ldexp(floor((uniform() - 0.5) * 0x1p53), (int)(uniform() * SPREAD));
        total += (__int128)whole;
        terms[i] = ldexp(whole, exponent);
    }
    return ldexp((double)total, exponent);
}

Test(exact_sums, any_split_gives_the_rounded_sum)
{
    for (int exponent = -1074; exponent < 890; exponent += 7) {
        double terms[TERMS];
        const double expected = make_terms(exponent, terms);
        exact_sum parts[2] = {0};
        for (int i = 0; i < TERMS; i++)
            exact_add(&parts[uniform() < 0.3], terms[i]);
        exact_merge(&parts[0], &parts[1]);
        cr_assert_eq(exact_value(&parts[0]), expected, "exponent %d", exponent);
    }
}

Test(exact_sums, an_outlier_costs_no_precision)
{
    exact_sum sum = {0};
    exact_add(&sum, 1e308);
    exact_add(&sum, -5e-324);
    exact_add(&sum, -1e308);
    exact_carry(&sum);
    cr_assert_eq(exact_value(&sum), -5e-324);
    cr_assert_eq(exact_sign(&sum), -1);
}

Test(exact_sums, binned_sums_are_equal_in_any_order)
{
    for (int exponent = -900; exponent < 800; exponent += 13) {
        double terms[TERMS], forwards[MAX_SUM_BINS] = {0}, backwards[MAX_SUM_BINS] = {0};
        const double expected = make_terms(exponent, terms);
        sum_bins s;
        sum_bins_init(&s, ldexp(1, exponent), ldexp(1, exponent + 53 + SPREAD), 53, TERMS);
        for (int i = 0; i < TERMS; i++) {
            binned_sum_add(&s, forwards, 1, terms[i]);
            binned_sum_add(&s, backwards, 1, terms[TERMS - 1 - i]);
        }
        cr_assert(same_bytes(forwards, backwards, sizeof forwards));
        cr_assert_eq(binned_sum_quotient(&s, forwards, 1, 1), expected, "exponent %d", exponent);
    }
}
