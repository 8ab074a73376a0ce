#include "spirv.h"

#include <string.h>

enum {
    MAGIC = 0x07230203,
    VERSION_1_0 = 0x10000,
    HEADER_WORDS = 5,
    FLOAT64_CAPABILITY = 10,
    LOCAL_SIZE_MODE = 17,
    WORKGROUP_STORAGE = 4
};

typedef enum opcode {
    OP_NAME = 5,
    OP_EXTENSION = 10,
    OP_ENTRY_POINT = 15,
    OP_EXECUTION_MODE = 16,
    OP_CAPABILITY = 17,
    OP_TYPE_INT = 21,
    OP_TYPE_FLOAT = 22,
    OP_TYPE_VECTOR = 23,
    OP_TYPE_ARRAY = 28,
    OP_TYPE_STRUCT = 30,
    OP_TYPE_POINTER = 32,
    OP_TYPE_FUNCTION = 33,
    OP_CONSTANT = 43,
    OP_FUNCTION = 54,
    OP_VARIABLE = 59
} opcode;

/* An instruction is a word that holds its length and opcode, then its operands. */
#define OPCODE(at) ((at)[0] & 0xFFFF)
#define LENGTH(at) ((at)[0] >> 16)
#define FOR_INSTRUCTIONS(at, module)                           \
    for (const uint32_t *(at) = (module).words + HEADER_WORDS; \
         (at) < (module).words + (module).count; (at) += LENGTH(at))

static bool is_required_capability(uint32_t capability)
{
    enum {
        ADDRESSES = 4,
        LINKAGE = 5,
        KERNEL = 6,
        VECTOR16 = 7,
        FLOAT16_BUFFER = 8,
        INT64 = 11,
        INT16 = 22,
        INT8 = 39
    };
    return capability == ADDRESSES || capability == LINKAGE || capability == KERNEL ||
           capability == VECTOR16 || capability == FLOAT16_BUFFER || capability == INT64 ||
           capability == INT16 || capability == INT8;
}

const char *spirv_validate(spirv_module module, bool has_float64)
{
    if (module.count < HEADER_WORDS || module.words[0] != MAGIC)
        return "this is not SPIR-V";
    if (module.words[1] > VERSION_1_0)
        return "the module is newer than SPIR-V 1.0";
    FOR_INSTRUCTIONS(at, module)
    {
        if (LENGTH(at) == 0 || LENGTH(at) > module.words + module.count - at)
            return "an instruction is cut short";
        if (OPCODE(at) == OP_EXTENSION)
            return "the module needs an extension";
        if (OPCODE(at) == OP_CAPABILITY && !is_required_capability(at[1]) &&
            !(has_float64 && at[1] == FLOAT64_CAPABILITY))
            return "the module needs an optional capability, such as Float64";
    }
    return NULL;
}

/* Only types, constants, functions and variables are ever looked up, and they always exist. */
static const uint32_t *definition(spirv_module module, uint32_t id)
{
    FOR_INSTRUCTIONS(at, module)
    {
        const uint32_t op = OPCODE(at);
        if (op >= OP_TYPE_INT && op <= OP_TYPE_FUNCTION && at[1] == id)
            return at;
        if ((op == OP_CONSTANT || op == OP_FUNCTION || op == OP_VARIABLE) && at[2] == id)
            return at;
    }
    return module.words;
}

typedef struct {
    uint32_t bytes, alignment;
} layout;

static uint32_t align(uint32_t offset, uint32_t alignment)
{
    return (offset + alignment - 1) & -alignment;
}

static layout layout_of(spirv_module module, uint32_t type)
{
    const uint32_t *at = definition(module, type);
    layout whole = {0, 1};
    switch (OPCODE(at)) {
    case OP_TYPE_INT:
    case OP_TYPE_FLOAT:
        return (layout){at[2] / 8, at[2] / 8};
    case OP_TYPE_VECTOR:
        whole.bytes = layout_of(module, at[2]).bytes * (at[3] == 3 ? 4 : at[3]);
        return (layout){whole.bytes, whole.bytes};
    case OP_TYPE_ARRAY:
        whole = layout_of(module, at[2]);
        return (layout){whole.bytes * definition(module, at[3])[3], whole.alignment};
    case OP_TYPE_STRUCT:
        for (uint32_t i = 2; i < LENGTH(at); i++) {
            const layout member = layout_of(module, at[i]);
            whole.bytes = align(whole.bytes, member.alignment) + member.bytes;
            whole.alignment =
                member.alignment > whole.alignment ? member.alignment : whole.alignment;
        }
        return (layout){align(whole.bytes, whole.alignment), whole.alignment};
    default:
        return (layout){sizeof(void *), sizeof(void *)};
    }
}

/* Clang names a kernel's local arrays "kernel.array". */
static uint32_t count_local_bytes(spirv_module module, const char *kernel)
{
    uint32_t bytes = 0;
    FOR_INSTRUCTIONS(at, module)
    {
        const char *name = (const char *)(at + 2);
        if (OPCODE(at) != OP_NAME || strncmp(name, kernel, strlen(kernel)) != 0 ||
            name[strlen(kernel)] != '.')
            continue;
        const uint32_t *variable = definition(module, at[1]);
        if (OPCODE(variable) == OP_VARIABLE && variable[3] == WORKGROUP_STORAGE)
            bytes += layout_of(module, definition(module, variable[1])[3]).bytes;
    }
    return bytes;
}

bool spirv_find_kernel(spirv_module module, const char *name, spirv_kernel *found)
{
    uint32_t function = 0;
    *found = (spirv_kernel){.local_bytes = count_local_bytes(module, name)};
    FOR_INSTRUCTIONS(at, module)
    {
        if (OPCODE(at) == OP_ENTRY_POINT && strcmp((const char *)(at + 3), name) == 0)
            function = at[2];
        if (OPCODE(at) == OP_EXECUTION_MODE && at[1] == function && at[2] == LOCAL_SIZE_MODE)
            memcpy(found->required_group, at + 3, sizeof found->required_group);
    }
    if (!function)
        return false;
    const uint32_t *signature = definition(module, definition(module, function)[4]);
    found->parameter_count = LENGTH(signature) - 3;
    for (uint32_t i = 0; i < found->parameter_count && i < MAX_PARAMETERS; i++) {
        const uint32_t type = signature[3 + i];
        found->parameters[i].bytes = layout_of(module, type).bytes;
        found->parameters[i].is_pointer = OPCODE(definition(module, type)) == OP_TYPE_POINTER;
    }
    return found->parameter_count <= MAX_PARAMETERS;
}
