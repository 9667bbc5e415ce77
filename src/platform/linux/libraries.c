#include "platform/libraries.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

typedef ElfW(Phdr) segment;

struct os_image {
    const char *path;
    uintptr_t base;
    const segment *first, *end;
};

typedef struct {
    void (*function)(void *context, const os_image *image);
    void *context;
} image_callback;

static int on_image(struct dl_phdr_info *info, size_t size, void *context) {
    const image_callback *callback = context;
    (void)size;
    callback->function(callback->context,
                       &(os_image){info->dlpi_name, info->dlpi_addr, info->dlpi_phdr,
                                   info->dlpi_phdr + info->dlpi_phnum});
    return 0;
}

void os_each_image(void (*function)(void *context, const os_image *image), void *context) {
    dl_iterate_phdr(on_image, &(image_callback){function, context});
}

const char *os_image_path(const os_image *image) {
    return image->path;
}

static const char *start_of(const os_image *image, const segment *s) {
    return (const char *)(image->base + s->p_vaddr);
}

bool os_image_holds(const os_image *image, uintptr_t address) {
    for (const segment *s = image->first; s < image->end; s++)
        if (s->p_type == PT_LOAD && address - (uintptr_t)start_of(image, s) < s->p_memsz)
            return true;
    return false;
}

typedef struct {
    size_t seen;
    const char *path;
} own_search;

/* The program itself comes first, and has no true name in the loader's list. */
static void look_for_own(void *context, const os_image *image) {
    static const char anchor = 0;
    own_search *search = context;
    if (search->seen++ && os_image_holds(image, (uintptr_t)&anchor))
        search->path = image->path;
}

char *os_own_path(void) {
    own_search search = {0, "/proc/self/exe"};
    os_each_image(look_for_own, &search);
    return realpath(search.path, NULL);
}

static size_t align_note(size_t offset, const segment *notes) {
    size_t unit = notes->p_align > 4 ? notes->p_align : 4;
    return (offset + unit - 1) / unit * unit;
}

static const char *find_build_id(const os_image *image, const segment *notes, size_t *size) {
    const char *start = start_of(image, notes);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes->p_memsz;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(start + at);
        size_t text = align_note(at + sizeof *note + note->n_namesz, notes);
        *size = note->n_descsz;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" &&
            text + *size <= notes->p_memsz && memcmp(note + 1, "GNU", sizeof "GNU") == 0)
            return start + text;
        at = align_note(text + *size, notes);
    }
    return NULL;
}

void os_image_identify(const os_image *image,
                       void (*add)(void *context, const void *bytes, size_t size), void *context) {
    for (const segment *s = image->first; s < image->end; s++) {
        size_t size;
        const char *id = s->p_type == PT_NOTE ? find_build_id(image, s, &size) : NULL;
        if (id) {
            add(context, id, size);
            return;
        }
    }
    for (const segment *s = image->first; s < image->end; s++)
        if (s->p_type == PT_LOAD && (s->p_flags & (PF_R | PF_W)) == PF_R)
            add(context, start_of(image, s), s->p_filesz);
}
