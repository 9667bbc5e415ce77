/* What the commands share. A function that returns false has already told the user why. */
#ifndef LINNET_CLI_H
#define LINNET_CLI_H

#include "base/text.h"

#include <linnet/linnet.h>
#include <stdio.h>

/* ---- arguments.c ---- */

enum { RUN = 1, INSPECT = 2, BENCH = 4, CHECK = 8, DEVICES = 16 };

typedef struct {
    const char *target; /* the model, or the test folder */
    const char *output_folder;
    const char **inputs, **providers;
    size_t input_count, provider_count;
    linnet_fixed_dim *dims;
    linnet_property *provider_options;
    linnet_options session;
    bool random_inputs, profile, placement, json, help;
    long runs, seed;
    double rtol, atol; /* negative if not given */
} arguments;

bool parse_arguments(unsigned command, int count, char **words, arguments *args);
void free_arguments(arguments *args);
void print_options(unsigned command);

/* ---- The commands ---- */

bool run_command(const arguments *args);
bool inspect_command(const arguments *args);
bool bench_command(const arguments *args);
bool check_command(const arguments *args);
bool devices_command(const arguments *args);

/* ---- print.c: everything that may hold a user's text goes through these ---- */

/* Each prints one line, with control characters escaped. */
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);
void note(const char *format, ...) PRINTF_LIKE(1, 2);
void complain(const char *format, ...) PRINTF_LIKE(1, 2);
#define FAIL(...) (complain(__VA_ARGS__), false)

/* Reports and frees a status. `context` may be null. */
void complain_of(linnet_status *status, const char *context);

static inline bool succeeded(linnet_status *status, const char *context) {
    if (status)
        complain_of(status, context);
    return !status;
}

/* Zeroed memory. The command gives up if there is none. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

phrase dims_text(const int64_t *dims, const char *const *names, size_t rank);
phrase tensor_text(const linnet_tensor *t);
phrase port_text(const linnet_port *port);
phrase bytes_text(double bytes);

/* ---- Tensor files ---- */

typedef struct {
    unsigned char *at;
    size_t size;
} bytes;

/* Little-endian. */
static inline uint64_t number_at(const unsigned char *at, size_t size) {
    uint64_t number = 0;
    while (size--)
        number = number << 8 | at[size];
    return number;
}

typedef struct {
    char *name; /* "" if the file gives none */
    linnet_tensor *tensor;
} named_tensor;

typedef struct {
    named_tensor *items;
    size_t count;
} tensor_file;

/* Reads .npy, .npz or an ONNX tensor, told apart by their contents. Free `file` even on failure. */
bool read_tensor_file(const char *path, tensor_file *file);
void free_tensor_file(tensor_file *file);

bool is_npy(bytes data);
bool parse_npy(bytes data, const char *origin, linnet_tensor **tensor);
bool parse_npz(bytes data, const char *path, tensor_file *file);
/* Leaves errors to be found with ferror. */
void write_npy(FILE *file, const linnet_tensor *tensor);

/* ---- A session with its tensors ---- */

typedef struct {
    linnet_model *model; /* until the session is made */
    linnet_session *session;
    const linnet_info *info;
    linnet_tensor **inputs, **outputs;
} workload;

/* Loading comes first, so that the session can be chosen with the real inputs in hand. */
bool load_workload(const char *path, workload *w);
bool start_workload(const arguments *args, workload *w);
bool run_workload(workload *w, const linnet_run_options *options);
void clear_tensors(workload *w);
void close_workload(workload *w);

/* Fills `w->inputs` from the -i options, and with random numbers where those are allowed. */
bool gather_inputs(const arguments *args, bool allow_random, workload *w);
bool save_outputs(const char *folder, const workload *w);

#endif
