#include "cpu/settings.h"

#include "platform/process.h"

#include <string.h>

const char *isa_name(instruction_set isa) {
    static const char names[][sizeof "portable"] = {
        [ISA_PORTABLE] = "portable", [ISA_AVX2] = "avx2", [ISA_AVX512] = "avx512",
        [ISA_NEON] = "neon",         [ISA_WIDE] = "wide", [ISA_SIMD128] = "simd128"};
    return names[isa];
}

static bool is(const char *text, const char *word) {
    return strcmp(text, word) == 0;
}

/* Gives 0, 1, or 2 for "always". */
static linnet_status *read_level(const char *key, const char *choice, int *level) {
    *level = is(choice, "always") ? 2 : is(choice, "1");
    return *level || is(choice, "0") ? NULL
                                     : INVALID("cpu.%s is 0, 1 or always, not '%s'", key, choice);
}

static linnet_status *read_bf16(const char *choice, cpu_target *target) {
    bool is_widest = target->isa == ISA_AVX512,
         is_native = is_widest && target->processor.avx512_bf16;
    int level;
    TRY(read_level("bf16", choice, &level));
    target->rounds_to_bf16 = level == 2 || (level && is_native);
    if (!target->rounds_to_bf16 || !is_widest || is_native)
        return NULL;
#ifdef WITH_ISA_AVX2
    target->isa = ISA_AVX2;
    return NULL;
#else
    return UNSUPPORTED("cpu.bf16=always needs avx2 on this processor, which LINNET_ISAS left out");
#endif
}

static linnet_status *read_pairing(const char *choice, cpu_target *target) {
    int level;
    TRY(read_level("paired_products", choice, &level));
    target->pairs_products =
        level == 2 || (level && target->isa == ISA_AVX2 && target->processor.has_spare_adders);
    return NULL;
}

linnet_status *read_cpu_settings(const linnet_compile_options *options, cpu_target *target,
                                 bool *caches) {
    const char *cache = os_variable("LINNET_CACHE_WEIGHTS"), *bf16 = "0", *rounds = "1",
               *padding = "1", *pairs = "1";
    for (size_t i = 0; i < options->option_count; i++) {
        const linnet_property *o = &options->options[i];
        const char **setting = is(o->key, "cache")              ? &cache
                               : is(o->key, "bf16")             ? &bf16
                               : is(o->key, "int8_activations") ? &rounds
                               : is(o->key, "skip_padding")     ? &padding
                               : is(o->key, "paired_products")  ? &pairs
                                                                : NULL;
        if (!setting)
            return INVALID("there is no option 'cpu.%s'; the CPU has cpu.cache, cpu.bf16, "
                           "cpu.int8_activations, cpu.paired_products and cpu.skip_padding",
                           o->key);
        *setting = o->value;
    }
    if (!is(rounds, "0") && !is(rounds, "1"))
        return INVALID("cpu.int8_activations is 0 or 1, not '%s'", rounds);
    target->keeps_float_activations = is(rounds, "0");
    int level;
    TRY(read_level("skip_padding", padding, &level));
    target->padding = (padding_rule)level;
    if (cache && !is(cache, "0") && !is(cache, "1"))
        return INVALID("cpu.cache and LINNET_CACHE_WEIGHTS are 0 or 1, not '%s'", cache);
    *caches = cache && is(cache, "1") && !options->plain && *options->cache_folder;
    TRY(read_pairing(pairs, target));
    return read_bf16(bf16, target);
}

strbuf describe_target(const cpu_target *t) {
    const processor *p = &t->processor;
    strbuf text = {0};
    strbuf_printf(&text, "%s %d%d%d%d%d%d %zu", isa_name(t->isa), (int)t->padding,
                  t->rounds_to_bf16, t->pairs_products, p->avx512_vnni, p->avx_vnni,
                  p->dot_products, p->l2_bytes);
    return text;
}
