/* --help and the man page. */
#include "options.h"

static const char OWN_OPTIONS[] = "--version | --man | --completion bash|zsh|fish";

static const linnet_property variables[] = {
    {"LINNET_ISA", "Forces portable, avx2 or avx512 code."},
    {"LINNET_PROVIDER_PATH", "More files and folders of providers, separated by colons."},
    {"LINNET_CACHE_LIMIT", "The most that the caches may hold, such as 500MB. Default 10GB."},
    {"LINNET_CACHE_DIR", "Where compiled models and the choices of --policy fastest are kept."},
};

void print_overview(FILE *stream) {
    fprintf(stream, "Usage: linnet COMMAND [OPTIONS]\n       linnet %s\n\nCommands:\n",
            OWN_OPTIONS);
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++)
        fprintf(stream, "  %-8s %-6s %s\n", c->name, c->target, c->summary);
    fputs("\nSee 'linnet COMMAND --help' for its options and an example.\n", stream);
}

static strbuf usage_of(const option *o) {
    strbuf p = {0};
    if (o->letter)
        strbuf_printf(&p, "%s, ", o->letter);
    strbuf_printf(&p, "%s%s%s", o->name, o->value ? " " : "", o->value ? o->value : "");
    return p;
}

void print_help(const command *c) {
    printf("%s.\n\nUsage: linnet %s [OPTIONS] %s\n\nOptions:\n", c->summary, c->name, c->target);
    for (const option *o = options; o < options + OPTION_COUNT; o++)
        if (o->commands & c->id)
            printf("  %-25s %s\n", usage_of(o).text, o->help);
    printf("\nExample:\n  linnet %s %s\n", c->name, c->example);
}

/* A bare '-' would be set as a hyphen, which cannot be pasted into a shell. */
static void put_roff(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    for (; *text; text++)
        printf("%s%c", *text == '-' ? "\\" : "", *text);
    fputs(after, stdout);
}

static void put_man_option(const option *o) {
    put_roff(".TP\n.B ", usage_of(o).text, "\n");
    put_roff("", o->help, "\n.br\n");
    const char *before = "For: ";
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++) {
        if (!(o->commands & c->id))
            continue;
        printf("%s%s", before, c->name);
        before = ", ";
    }
    puts("");
}

void print_man_page(void) {
    printf(".TH LINNET 1 \"\" \"Linnet %s\"\n.nh\n.ad l\n", linnet_version());
    puts(".SH NAME\nlinnet \\- run, measure, show and check ONNX models\n.SH SYNOPSIS");
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++)
        printf(".B linnet %s\n[OPTIONS] %s\n.br\n", c->name, c->target);
    put_roff(".B linnet\n", OWN_OPTIONS, "\n.SH COMMANDS\n");
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++)
        printf(".TP\n.B %s\n%s.\n", c->name, c->summary);
    puts(".SH OPTIONS");
    for (const option *o = options; o < options + OPTION_COUNT; o++)
        put_man_option(o);
    puts(".SH POLICIES");
    for (size_t i = 0; i < POLICY_COUNT; i++)
        put_roff("", policies[i], i + 1 < POLICY_COUNT ? ",\n" : "\n");
    puts(".SH EXIT STATUS\n0 on success, 1 on failure, and 2 for wrong usage.\n.SH ENVIRONMENT");
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        printf(".TP\n.B %s\n", variables[i].key);
        put_roff("", variables[i].value, "\n");
    }
    puts(".SH EXAMPLES\n.nf");
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++) {
        printf("linnet %s", c->name);
        put_roff(" ", c->example, "\n");
    }
    puts(".fi");
}
