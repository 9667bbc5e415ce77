/* What the commands share. A function that returns false has already told the user why. */
#ifndef LINNET_CLI_H
#define LINNET_CLI_H

#include "base/json.h"
#include "base/protobuf.h"
#include "base/text.h"
#include "base/utf8.h"

#include <linnet/linnet.h>
#include <linnet/save.h>
#include <stdio.h>

#define NOT_FOUND SIZE_MAX

/* ---- arguments.c ---- */

enum { RUN = 1, INSPECT = 2, BENCH = 4, CHECK = 8, DEVICES = 16 };

typedef enum { FROM_FILE, FROM_TEXT, FROM_JSON } input_source;

typedef struct {
    input_source source;
    const char *text;
} input_option;

typedef struct {
    const char *target; /* the model, or the test folder */
    const char **paths; /* the target, and any further models of --operators */
    const char *output_folder, *npu_ir_folder, *page_path, *trace_path;
    const char *kernels_of; /* a provider */
    input_option *inputs;
    const char **providers;
    size_t path_count, input_count, provider_count;
    linnet_fixed_dim *dims;
    linnet_property *provider_options;
    linnet_options session;
    linnet_save_options save;
    bool random_inputs, profile, placement, operators, layers, json, help;
    int copy_files;
    long runs, seed;
    double time_limit;
    double rtol, atol; /* negative if not given */
} arguments;

bool parse_arguments(unsigned verb, int count, char **words, arguments *args);
void free_arguments(arguments *args);

/* ---- The commands ---- */

bool run_command(const arguments *args);
bool inspect_command(const arguments *args);
bool list_operators(const arguments *args);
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
/* The complaints since the last call, one a line, or null. The caller frees them. */
char *take_complaints(void);

static inline bool succeeded(linnet_status *status, const char *context) {
    if (status)
        complain_of(status, context);
    return !status;
}

/* Zeroed memory. The command gives up if there is none. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
/* Makes room for one more item in an array that only this function has grown. */
void *grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

strbuf dims_text(const int64_t *dims, const char *const *names, size_t rank);
strbuf type_text(linnet_type type);
strbuf tensor_text(const linnet_tensor *t);
strbuf port_text(const linnet_port *port);
strbuf bytes_text(double bytes);

/* ---- progress.c: a line on a terminal, while work takes long ---- */

/* `doing` is not copied. The line is erased when anything is printed. */
void progress_begin(const char *doing);
/* From 0 to 1. Cheap enough for every run of a benchmark. */
void progress_reach(double share);
void progress_end(void);
void progress_close(void);

/* ---- suggest.c ---- */

/* Start from {word}, and offer each name that would have been right. */
typedef struct {
    const char *word, *best;
    size_t distance;
} suggestion;

void suggest(suggestion *s, const char *name);
/* Says the closest, if any is close. */
void note_suggestion(const suggestion *s);

/* ---- report.c ---- */

/* A free axis is its name, or null. */
void json_dims(json *j, const char *key, const int64_t *dims, const char *const *names,
               size_t rank);
void json_properties(json *j, const char *key, const linnet_property *items, size_t count);
void json_texts(json *j, const char *key, const char *const *texts, size_t count);
/* Opens the one object that a command prints. */
json json_report(void);
bool json_was_reported(void);

/* ---- values.c: tensors of every type, and containers of them ---- */

static inline bool is_container(linnet_type type) {
    return type > 0xff;
}
static inline bool is_map(linnet_type type) {
    return is_container(type) && !(type & (LINNET_SEQUENCE | LINNET_OPTIONAL));
}
static inline linnet_type key_type(linnet_type map) {
    return (linnet_type)((map & LINNET_MAP_KEYS) >> 8);
}
/* Without its outermost container. For a map, the type of its values. */
linnet_type item_type(linnet_type type);
bool is_real(linnet_type type);
/* The type itself, or a wider one that NumPy has and that holds all its values. */
linnet_type numpy_type(linnet_type type);

/* Releases the items whatever happens. A null one is a failure that has been reported. */
bool make_container(linnet_type type, linnet_tensor **items, size_t count, const char *origin,
                    linnet_tensor **container);
/* Refuses a value that the type cannot hold. It may round a real number, and prints a note if the
 * rounding would show. */
bool convert_within_range(const linnet_tensor *from, linnet_type type, const char *input,
                          linnet_tensor **converted);

/* A tensor's elements as doubles, unless they are strings. */
typedef struct {
    const linnet_tensor *tensor;
    linnet_tensor *converted;
    const double *reals;
    size_t count;
} elements;

/* The size of the number that starts the text, such as -7.0 or 1e18, if it is whole and below 2^64.
 */
bool parse_whole_size(const char *text, uint64_t *size);
bool open_elements(const linnet_tensor *t, elements *e);
void close_elements(elements *e);
strbuf element_text(const elements *e, size_t index, int digits);

/* ---- show.c ---- */

bool print_value(const char *label, const linnet_tensor *t, int indent);
/* Members of an open object. */
void json_describe(json *j, const linnet_tensor *t);
bool json_value(json *j, const linnet_tensor *t);

/* ---- compare.c ---- */

typedef struct {
    double rtol, atol; /* negative for the usual */
    bool is_inner;     /* the value is within a model, where more rounding has to be allowed */
} tolerance;

/* Says how they differ, if they do, in words that follow the value's name. */
bool values_agree(tolerance allowed, const linnet_tensor *got, const linnet_tensor *expected,
                  strbuf *difference);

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
    char *name;            /* "" if the file gives none */
    linnet_tensor *tensor; /* of an archive's array, null until it is opened */
    bool is_untyped; /* unsigned integers that stand for the bits of a type that NumPy lacks */
    uint64_t entry;  /* of an archive's array: where the directory has it */
} named_tensor;

typedef struct {
    named_tensor *items;
    size_t count;
    bytes archive; /* empty unless it is one */
} tensor_file;

typedef struct {
    const linnet_port *const *at;
    size_t count;
} port_list;

size_t find_port(port_list ports, const char *name);

/* Reads .npy, .npz or ONNX's .pb, told apart by their contents. A .pb does not say what kind it is,
 * so that is taken from the port of its name, or else the `likely` one, which may be NOT_FOUND.
 * Free `file` even on failure. */
bool read_tensor_file(const char *path, port_list ports, size_t likely, tensor_file *file);
/* Sets the item's tensor. An archive is not refused for an array that nobody opens. */
bool open_item(const tensor_file *file, size_t index, const char *path);
void free_tensor_file(tensor_file *file);

bool is_npy(bytes data);
bool parse_npy(bytes data, const char *origin, named_tensor *item);
/* Lists the names in `file->archive`. */
bool list_npz(const char *path, tensor_file *file);
bool parse_npz_array(bytes zip, const char *path, named_tensor *item);
/* False for containers, and for strings that end in a NUL, which NumPy would drop. */
bool fits_npy(const linnet_tensor *t);
/* For a numpy_type. Leaves errors to be found with ferror. */
void write_npy(FILE *file, const linnet_tensor *tensor);

/* ---- proto.c: ONNX's SequenceProto, OptionalProto and MapProto ---- */

/* "" if there is none. The caller frees it. */
char *container_proto_name(span message);
/* Whether it has only the fields that a container of this type would. */
bool is_container_proto(span message, linnet_type type);
bool parse_container_proto(span message, linnet_type type, const char *origin,
                           linnet_tensor **container);
/* A tensor becomes a TensorProto. Leaves errors of the file to be found with ferror. */
bool write_proto(FILE *file, const char *name, const linnet_tensor *t);

/* ---- files.c: a temporary file is written and then renamed, so that it is whole or absent ---- */

typedef struct {
    char *path, *temporary;
    FILE *stream;
} new_file;

/* 0 if it is not known. */
size_t file_size(const char *path);
bool begin_file(const char *path, new_file *f);
/* Closes the stream, with all of it on the disk. */
bool finish_file(new_file *f);
bool publish_file(new_file *f);
/* Removes the file unless it was published. */
void close_file(new_file *f);

/* ---- workload.c: a session with its tensors ---- */

typedef struct {
    linnet_model *model; /* until the session is made */
    linnet_session *session;
    const linnet_info *info;
    port_list feeds; /* the inputs, and then the overridables */
    linnet_tensor **inputs, **outputs;
    double time_limit;
    bool is_quiet;    /* about fallback */
    bool shapes_vary; /* from one run to the next, so outputs cannot be used again */
} workload;

/* Loading comes first, so that the session can be chosen with the real inputs in hand. */
bool load_workload(const arguments *args, const char *path, workload *w);
bool load_workload_with(const arguments *args, const linnet_load_options *options, workload *w);
bool start_workload(const arguments *args, workload *w);
/* `options` may be null. */
bool run_workload(workload *w, const linnet_run_options *options);
void clear_tensors(workload *w);
void close_workload(workload *w);

/* ---- describe.c: members of an open object, for --json and for the page ---- */

void json_ports(json *j, const char *key, const linnet_port *const *ports, size_t count);
void json_model(json *j, const char *path, const linnet_info *info);
void json_placement(json *j, const linnet_session *session);
/* The inputs that have a value. */
void json_feeds(json *j, const char *key, const workload *w);

/* ---- check.c and layers.c ---- */

/* Fills `w->inputs` from a test_data_set_* folder. */
bool read_stored_inputs(const char *folder, workload *w);
bool check_layers(const arguments *args);

/* ---- Inputs and outputs ---- */

/* Fills `w->inputs` from the options, and at random where that is allowed. */
bool gather_inputs(const arguments *args, bool allow_random, workload *w);
/* Takes or converts the item's tensor. A type that does not convert is left for the run to refuse.
 */
bool adapt_input(named_tensor *item, linnet_type type, const char *input, linnet_tensor **adapted);
bool make_random(const arguments *args, workload *w, size_t index, uint64_t *state);
bool parse_literal(const char *text, const linnet_port *port, linnet_tensor **value);
bool make_strings(const char *const *texts, size_t count, const linnet_port *port,
                  linnet_tensor **value);
/* Gives each output's path, which the caller frees. */
bool save_outputs(const char *folder, const workload *w, char **paths);

#endif
