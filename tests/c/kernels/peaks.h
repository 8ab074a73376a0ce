/* Measures one core's peak rate for each kind of work, with one variant's instructions. */
#ifndef TESTS_KERNELS_PEAKS_H
#define TESTS_KERNELS_PEAKS_H

typedef enum resource {
    MULTIPLY_ADDS, /* in float32, by the lane */
    DOUBLE_STEPS,  /* float64 additions or multiplications, by the lane; none is fused */
    INTEGER_STEPS, /* comparisons, additions and the like, by the 32 bits */
    BYTES_LOADED,  /* in vectors, from the first cache */
    BYTES_STORED,
    LOADS, /* of one number each */
    STORES,
    RESOURCE_COUNT
} resource;

/* Does one kind of work at full speed for some microseconds, and returns how much it did. */
typedef double peak_loop(resource kind);

#endif
