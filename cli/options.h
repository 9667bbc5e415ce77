/* The commands and their options. Parsing, help, the man page and completion all read these. */
#ifndef LINNET_OPTIONS_H
#define LINNET_OPTIONS_H

#include "cli.h"

typedef enum {
    INPUT,
    TEXT,
    VALUE,
    OUTPUT,
    RANDOM,
    SEED,
    DIM,
    THREADS,
    TIME_LIMIT,
    LOAD_TIME_LIMIT,
    MEMORY_LIMIT,
    COPY,
    NO_COPY,
    PLAIN,
    POLICY,
    DEVICE,
    NO_FALLBACK,
    PROVIDER,
    PLUGIN,
    PROVIDER_OPTION,
    KERNELS,
    SAVE,
    EMBED,
    OPERATORS,
    PLACEMENT,
    NPU_IR,
    HTML,
    JSON,
    RUNS,
    PROFILE,
    TRACE,
    LAYERS,
    RTOL,
    ATOL,
    HELP,
    OPTION_COUNT
} option_id;

typedef struct {
    const char *letter, *name, *value, *help;
    unsigned commands;
} option;

typedef struct {
    const char *name, *target, *summary, *example;
    unsigned id;
    bool (*run)(const arguments *args);
} command;

enum { COMMAND_COUNT = 5, POLICY_COUNT = LINNET_POLICY_FASTEST + 1 };

extern const option options[OPTION_COUNT];
extern const command commands[COMMAND_COUNT];
extern const char *const policies[POLICY_COUNT];

/* ---- help.c ---- */

void print_overview(FILE *stream);
void print_help(const command *c);
void print_man_page(void);

/* ---- completion.c ---- */

bool print_completion(const char *shell);

#endif
