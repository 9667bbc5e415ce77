/* The driver tells only the version of its compiler's interface, which many releases share. But the
 * compiler is a library in this process, so its loaded image can be asked, whatever is on disk. */
#include "identity.h"

#include "platform/process.h"

#include <link.h>
#include <string.h>

typedef struct {
    digest key;
    uintptr_t in_driver;
} search;

static const char *start_of(const struct dl_phdr_info *library, const ElfW(Phdr) * segment) {
    return (const char *)(library->dlpi_addr + segment->p_vaddr);
}

/* Such as libnpu_driver_compiler.so, or libvpux_driver_compiler.so before it. */
static bool is_compiler(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return strstr(name, "compiler") && (strstr(name, "npu") || strstr(name, "vpu"));
}

static bool holds(const struct dl_phdr_info *library, uintptr_t address) {
    for (const ElfW(Phdr) *s = library->dlpi_phdr; s < library->dlpi_phdr + library->dlpi_phnum;
         s++)
        if (s->p_type == PT_LOAD && address - (uintptr_t)start_of(library, s) < s->p_memsz)
            return true;
    return false;
}

static bool add_build_id(digest *key, const char *notes, size_t size, size_t alignment) {
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t text = round_up(at + sizeof *note + note->n_namesz, alignment);
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" &&
            text + note->n_descsz <= size && memcmp(note + 1, "GNU", sizeof "GNU") == 0) {
            *key = digest_add(*key, notes + text, note->n_descsz);
            return true;
        }
        at = round_up(text + note->n_descsz, alignment);
    }
    return false;
}

/* A library that was linked without a build id is known by its code and constants. */
static void add_library(digest *key, const struct dl_phdr_info *library) {
    const ElfW(Phdr) *first = library->dlpi_phdr, *end = first + library->dlpi_phnum;
    for (const ElfW(Phdr) *s = first; s < end; s++)
        if (s->p_type == PT_NOTE &&
            add_build_id(key, start_of(library, s), s->p_memsz, max_size(s->p_align, 4)))
            return;
    for (const ElfW(Phdr) *s = first; s < end; s++)
        if (s->p_type == PT_LOAD && (s->p_flags & (PF_R | PF_W)) == PF_R)
            *key = digest_add(*key, start_of(library, s), s->p_filesz);
}

static int visit_library(struct dl_phdr_info *library, size_t size, void *context) {
    search *s = context;
    (void)size;
    if (is_compiler(library->dlpi_name) || holds(library, s->in_driver))
        add_library(&s->key, library);
    return 0;
}

digest add_compiler_identity(digest key, const npu_driver *d) {
    /* The driver adds these to every compile. */
    const char *flags = os_variable("ZE_INTEL_NPU_COMPILER_EXTRA_BUILD_FLAGS");
    search s = {digest_add(key, flags ? flags : "", flags ? strlen(flags) : 0),
                (uintptr_t)d->graph.GraphCreate2};
    dl_iterate_phdr(visit_library, &s);
    return s.key;
}
