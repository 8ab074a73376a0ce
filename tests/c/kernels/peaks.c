/* Compiled for each variant, as the kernels are. */
#include "peaks.h"

#include "libaccel/cpu/kernels/vector.h"

enum {
    ROUNDS = 2048,
    /* Enough independent chains to hide an operation's latency, and few enough for 16 registers. */
    CHAINS = 12,
    LINES = 16
};

/* The compiler can know nothing of what it reads here, and must make every access. */
static volatile floats vectors[LINES];
static volatile int32_t numbers[LINES][16];

#define DEFINE_CHAINS(name, type, step)                \
    static void name(void)                             \
    {                                                  \
        const type operand = (type)vectors[CHAINS];    \
        type chains[CHAINS];                           \
        UNROLL                                         \
        for (int i = 0; i < CHAINS; i++)               \
            chains[i] = (type)vectors[i];              \
        for (int round = 0; round < ROUNDS; round++) { \
            UNROLL                                     \
            for (int i = 0; i < CHAINS; i++)           \
                chains[i] = step;                      \
        }                                              \
        UNROLL                                         \
        for (int i = 0; i < CHAINS; i++)               \
            vectors[i] = (floats)chains[i];            \
    }
DEFINE_CHAINS(multiply_and_add, floats, multiply_add(chains[i], operand, operand))
DEFINE_CHAINS(step_doubles, doubles, chains[i] * operand + operand)
DEFINE_CHAINS(step_integers, ints, (chains[i] + operand) ^ operand)

#define DEFINE_ACCESSES(name, access)                  \
    static void name(void)                             \
    {                                                  \
        for (int round = 0; round < ROUNDS; round++) { \
            UNROLL                                     \
            for (int i = 0; i < LINES; i++)            \
                (void)(access);                        \
        }                                              \
    }
DEFINE_ACCESSES(load_vectors, vectors[i])
DEFINE_ACCESSES(store_vectors, vectors[i] = (floats){0})
DEFINE_ACCESSES(load_numbers, numbers[i][i])
DEFINE_ACCESSES(store_numbers, numbers[0][i] = 0)

peak_loop PER_ISA(peak);

double PER_ISA(peak)(resource kind)
{
    static const struct {
        void (*run)(void);
        int per_round;
    } loops[RESOURCE_COUNT] = {
        [MULTIPLY_ADDS] = {multiply_and_add, CHAINS * FLOATS},
        [DOUBLE_STEPS] = {step_doubles, 2 * CHAINS * DOUBLES},
        [INTEGER_STEPS] = {step_integers, 2 * CHAINS * FLOATS},
        [BYTES_LOADED] = {load_vectors, LINES * sizeof(floats)},
        [BYTES_STORED] = {store_vectors, LINES * sizeof(floats)},
        [LOADS] = {load_numbers, LINES},
        [STORES] = {store_numbers, LINES},
    };
    loops[kind].run();
    return (double)ROUNDS * loops[kind].per_round;
}
