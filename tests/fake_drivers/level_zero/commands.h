/* What a command list records, and a queue later runs. */
#ifndef TESTS_COMMANDS_H
#define TESTS_COMMANDS_H

#include "driver.h"

/* A fence or an event. */
typedef struct signal_object {
    object base;
    bool signalled;
    struct sequence *queue; /* that has a submitted command which will signal it, or null */
} signal_object;

typedef struct command {
    enum {
        COPY,
        LAUNCH,
        BARRIER, /* may also wait for an event, and signal an event or a fence */
        LIST_END
    } kind;
    allocation *to, *from;
    size_t to_offset, from_offset, bytes;
    kernel snapshot; /* its arguments are those at the time of appending */
    ze_group_count_t groups;
    signal_object *awaited, *signalled;
    /* What must stay alive from submission until the command has run. */
    object *uses[MAX_PARAMETERS + 1];
    int use_count;
} command;

/* A command list, or a queue with the commands that were submitted and have not run. */
typedef struct sequence {
    object base;
    uint32_t queue_group;
    bool closed;
    command *commands;
    size_t count;
} sequence;

void append(sequence *s, const command *c);
void clear(sequence *s);

#endif
