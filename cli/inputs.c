/* Matches -i, --text and --value to a model's inputs. */
#include "cli.h"

#include "platform/files.h"

#include <stdlib.h>
#include <string.h>

static bool is_free(const workload *w, size_t index) {
    return !w->inputs[index] || FAIL("input '%s' is given twice", w->feeds.at[index]->name);
}

static void suggest_input(const workload *w, const char *name) {
    suggestion s = {name};
    for (size_t i = 0; i < w->feeds.count; i++)
        suggest(&s, w->feeds.at[i]->name);
    note_suggestion(&s);
}

static bool find_input(const workload *w, const char *name, const char *context, size_t *index) {
    if (succeeded(linnet_info_find_input(w->info, name, index), context))
        return true;
    suggest_input(w, name);
    return false;
}

static bool assign(workload *w, size_t index, named_tensor *item) {
    const linnet_port *port = w->feeds.at[index];
    return is_free(w, index) && adapt_input(item, port->type, port->name, &w->inputs[index]);
}

static bool takes_arrays(const linnet_port *port, const tensor_file *file) {
    return (port->type & LINNET_SEQUENCE) && !key_type(port->type) &&
           !(!file->archive.at && is_container(linnet_tensor_type(file->items->tensor)));
}

/* An archive's arrays, in its order, are the items of a sequence. */
static bool assign_sequence(workload *w, size_t index, const tensor_file *file, const char *path) {
    const linnet_port *port = w->feeds.at[index];
    linnet_type element = (linnet_type)(port->type & 0xff);
    linnet_tensor **items = allocate(file->count, sizeof(linnet_tensor *));
    for (size_t i = 0; i < file->count; i++)
        if (!open_item(file, i, path) ||
            !adapt_input(&file->items[i], element, port->name, &items[i]))
            break;
    named_tensor whole = {0};
    bool done =
        make_container(LINNET_SEQUENCE_OF(element), items, file->count, path, &whole.tensor) &&
        assign(w, index, &whole);
    linnet_tensor_release(whole.tensor);
    free(items);
    return done;
}

static bool assign_named(workload *w, size_t index, const tensor_file *file, const char *path) {
    const char *name = w->feeds.at[index]->name;
    if (takes_arrays(w->feeds.at[index], file))
        return assign_sequence(w, index, file, path);
    strbuf names = {0};
    for (size_t i = 0; i < file->count; i++) {
        if (file->count == 1 || strcmp(file->items[i].name, name) == 0)
            return open_item(file, i, path) && assign(w, index, &file->items[i]);
        strbuf_printf(&names, "%s'%s'", i ? ", " : "", file->items[i].name);
    }
    return FAIL("%s has no array named '%s'; its arrays are: %s", path, name,
                names.length ? names.text : "none");
}

static void note_unused(const workload *w, const char *name, const char *path) {
    note("%s: ignoring the array '%s', which is not an input's name", path, name);
    suggest_input(w, name);
}

static bool assign_all(workload *w, const tensor_file *file, const char *path) {
    bool names_one = false;
    for (size_t i = 0; i < file->count; i++)
        names_one |= find_port(w->feeds, file->items[i].name) != NOT_FOUND;
    if (w->info->input_count == 1 && !names_one &&
        (file->count == 1 || takes_arrays(w->feeds.at[0], file)))
        return assign_named(w, 0, file, path);
    if (!names_one && file->count)
        return *file->items->name
                   ? find_input(w, file->items->name, path, &(size_t){0})
                   : FAIL("the model has %zu inputs, so say which one this is: -i NAME=%s",
                          w->info->input_count, path);
    for (size_t i = 0; i < file->count; i++) {
        size_t index = find_port(w->feeds, file->items[i].name);
        if (index == NOT_FOUND)
            note_unused(w, file->items[i].name, path);
        else if (!open_item(file, i, path) || !assign(w, index, &file->items[i]))
            return false;
    }
    return true;
}

/* Both a name and what follows may hold '=', so the model's own names decide where to split. */
static size_t split_option(const workload *w, const char *option, const char **rest) {
    size_t index = NOT_FOUND;
    *rest = option;
    for (size_t i = 0; i < w->feeds.count; i++) {
        size_t length = strlen(w->feeds.at[i]->name);
        if (strncmp(option, w->feeds.at[i]->name, length) != 0 || option[length] != '=' ||
            option + length < *rest)
            continue;
        index = i;
        *rest = option + length + 1;
    }
    return index;
}

static bool refuse_name(const workload *w, const char *option) {
    char *name = format_text("%.*s", (int)strcspn(option, "="), option);
    find_input(w, name, NULL, &(size_t){0});
    free(name);
    return false;
}

static bool read_file_option(workload *w, const char *option) {
    const char *path;
    size_t index = split_option(w, option, &path);
    if (index == NOT_FOUND && strchr(option, '=') && !os_path_exists(option))
        return refuse_name(w, option);
    size_t likely = index == NOT_FOUND && w->info->input_count == 1 ? 0 : index;
    tensor_file file;
    bool done =
        read_tensor_file(path, w->feeds, likely, &file) &&
        (index == NOT_FOUND ? assign_all(w, &file, path) : assign_named(w, index, &file, path));
    if (!done && likely != NOT_FOUND && !os_path_exists(path) && !strpbrk(path, "/"))
        note("-i takes a file; to type the input itself, use %s",
             w->feeds.at[likely]->type == LINNET_STRING ? "--text" : "--value");
    free_tensor_file(&file);
    return done;
}

/* All the --text options of one input are read when the first is met. */
static bool read_texts(const arguments *args, size_t first, size_t index, workload *w) {
    const char **texts = allocate(args->input_count, sizeof *texts), *text;
    size_t count = 0;
    bool is_first = true;
    for (size_t i = 0; i < args->input_count; i++) {
        if (args->inputs[i].source != FROM_TEXT ||
            split_option(w, args->inputs[i].text, &text) != index)
            continue;
        is_first &= i >= first;
        texts[count++] = text;
    }
    bool done = !is_first || (is_free(w, index) &&
                              make_strings(texts, count, w->feeds.at[index], &w->inputs[index]));
    free(texts);
    return done;
}

static bool read_option(const arguments *args, size_t number, workload *w) {
    const input_option *option = &args->inputs[number];
    if (option->source == FROM_FILE)
        return read_file_option(w, option->text);
    const char *text;
    size_t index = split_option(w, option->text, &text);
    if (index == NOT_FOUND)
        return refuse_name(w, option->text);
    if (option->source == FROM_TEXT)
        return read_texts(args, number, index, w);
    return is_free(w, index) && parse_literal(text, w->feeds.at[index], &w->inputs[index]);
}

static bool leave_out(workload *w, size_t index) {
    const linnet_port *port = w->feeds.at[index];
    if (port->type & LINNET_OPTIONAL)
        return make_container(port->type, NULL, 0, port->name, &w->inputs[index]);
    return FAIL("input '%s' (%s) is missing; give -i %s=FILE, %s, or --random-inputs", port->name,
                port_text(port).text, port->name,
                port->type == LINNET_STRING ? "--text" : "--value");
}

bool gather_inputs(const arguments *args, bool allow_random, workload *w) {
    /* Creating the session will list what is unsupported. That error is the more useful one. */
    if (w->info->unsupported_count)
        return true;
    progress_begin("Reading inputs");
    for (size_t i = 0; i < args->input_count; i++)
        if (!read_option(args, i, w))
            return false;
    uint64_t state = (uint64_t)args->seed;
    bool complete = true;
    for (size_t i = 0; i < w->info->input_count; i++)
        if (!w->inputs[i])
            complete &= allow_random ? make_random(args, w, i, &state) : leave_out(w, i);
    return complete;
}
