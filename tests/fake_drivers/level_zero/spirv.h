/* Reads from a SPIR-V module what a driver checks calls against. */
#ifndef TESTS_SPIRV_H
#define TESTS_SPIRV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_PARAMETERS = 40
};

typedef struct spirv_module {
    const uint32_t *words;
    size_t count;
} spirv_module;

typedef struct spirv_kernel {
    uint32_t parameter_count;
    struct {
        uint32_t bytes;
        bool is_pointer;
    } parameters[MAX_PARAMETERS];
    uint32_t required_group[3]; /* or zeros */
    uint32_t local_bytes;
} spirv_kernel;

/* Null if every such Level Zero device must take the module; else why not. */
const char *spirv_validate(spirv_module module, bool has_float64);

/* The module must be valid. Returns false if it has no such kernel. */
bool spirv_find_kernel(spirv_module module, const char *name, spirv_kernel *found);

#endif
