#include "base/flatbuffer.h"

#include "base/stop.h"

#include <string.h>

enum { OFFSET_SIZE = 4, SLOT_SIZE = 2, VTABLE_HEADER = 2 * SLOT_SIZE };

/* Writers share strings, such as a name that many nodes read, and nothing larger. */
enum { VISITS_PER_BYTE = 4, FREE_VISITS = 4 << 20 };

static bool holds(flat_file *f, bool condition, flat_fault otherwise) {
    if (!condition && !f->fault)
        f->fault = otherwise;
    return !f->fault;
}

static bool contains(flat_file *f, uint64_t at, uint64_t size) {
    return holds(f, at <= f->bytes.size && size <= f->bytes.size - at, FLAT_OUTSIDE);
}

/* A stop ends the reading as an empty budget does. */
static bool visit(flat_file *f, size_t at, uint64_t size) {
    if (!contains(f, at, size) || !holds(f, size <= f->budget && !stop_due(), FLAT_ALIASED))
        return false;
    f->budget -= size;
    return true;
}

static uint64_t load(flat_file *f, uint64_t at, size_t width) {
    uint64_t bits = 0;
    if (contains(f, at, width))
        memcpy(&bits, f->bytes.at + at, width);
    return bits;
}

/* Where the offset at `at` leads, or 0. Offsets lead only forwards, so there are no cycles. */
static size_t follow(flat_file *f, size_t at) {
    uint64_t offset = load(f, at, OFFSET_SIZE);
    return holds(f, offset >= OFFSET_SIZE, FLAT_MALFORMED) && contains(f, at + offset, OFFSET_SIZE)
               ? (size_t)(at + offset)
               : 0;
}

static flat_table table_at(flat_file *f, size_t at) {
    if (!at)
        return (flat_table){f};
    uint64_t vtable = (uint64_t)((int64_t)at - (int32_t)load(f, at, OFFSET_SIZE));
    size_t length = (size_t)load(f, vtable, SLOT_SIZE),
           size = (size_t)load(f, vtable + SLOT_SIZE, SLOT_SIZE);
    bool is_sound = length >= VTABLE_HEADER && length % SLOT_SIZE == 0 && size >= OFFSET_SIZE;
    if (!holds(f, is_sound, FLAT_MALFORMED) || !contains(f, vtable, length) || !visit(f, at, size))
        return (flat_table){f};
    return (flat_table){
        f, at, size, {f->bytes.at + vtable + VTABLE_HEADER, length - VTABLE_HEADER}};
}

static span vector_at(flat_file *f, size_t at, size_t width) {
    uint64_t size = at ? load(f, at, OFFSET_SIZE) * width : 0;
    return at && visit(f, at, OFFSET_SIZE + size)
               ? (span){f->bytes.at + at + OFFSET_SIZE, (size_t)size}
               : (span){0};
}

static span text_at(flat_file *f, size_t at) {
    span text = vector_at(f, at, 1);
    return text.at && holds(f, !load(f, at + OFFSET_SIZE + text.size, 1), FLAT_MALFORMED)
               ? text
               : (span){0};
}

/* 0 if it is absent. */
static size_t field_at(flat_table t, unsigned slot, size_t width) {
    uint16_t offset = 0;
    if (slot < t.slots.size / SLOT_SIZE)
        memcpy(&offset, t.slots.at + (size_t)slot * SLOT_SIZE, SLOT_SIZE);
    return offset &&
                   holds(t.file, offset >= OFFSET_SIZE && offset + width <= t.size, FLAT_MALFORMED)
               ? t.at + offset
               : 0;
}

static size_t target_of(flat_table t, unsigned slot) {
    size_t at = field_at(t, slot, OFFSET_SIZE);
    return at ? follow(t.file, at) : 0;
}

flat_table flat_open(flat_file *file, span bytes) {
    *file = (flat_file){bytes, size_product(bytes.size, VISITS_PER_BYTE) + FREE_VISITS};
    return table_at(file, follow(file, 0));
}

linnet_status *flat_check(const flat_file *file) {
    static const char *const CAUSES[] = {
        [FLAT_OUTSIDE] = "is cut off (truncated) or damaged: an offset leads outside it",
        [FLAT_MALFORMED] = "is damaged: it is not a valid FlatBuffer",
        [FLAT_ALIASED] = "is damaged: its offsets lead to the same bytes over and over"};
    TRY(check_stop());
    return file->fault ? status_new(LINNET_INVALID_FILE, "the data %s", CAUSES[file->fault]) : NULL;
}

int64_t flat_integer(flat_table t, unsigned slot, size_t width, int64_t fallback) {
    size_t at = field_at(t, slot, width);
    if (!at)
        return fallback;
    uint64_t bits = load(t.file, at, width);
    return width == 1 ? (int8_t)bits : width == 4 ? (int32_t)bits : (int64_t)bits;
}

float flat_float(flat_table t, unsigned slot) {
    int32_t bits = (int32_t)flat_integer(t, slot, sizeof bits, 0);
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

flat_table flat_child(flat_table t, unsigned slot) {
    return table_at(t.file, target_of(t, slot));
}

span flat_string(flat_table t, unsigned slot) {
    return text_at(t.file, target_of(t, slot));
}

span flat_scalars(flat_table t, unsigned slot, size_t width) {
    return vector_at(t.file, target_of(t, slot), width);
}

flat_list flat_list_of(flat_table t, unsigned slot) {
    size_t at = target_of(t, slot);
    return (flat_list){t.file, at + OFFSET_SIZE,
                       vector_at(t.file, at, OFFSET_SIZE).size / OFFSET_SIZE};
}

flat_table flat_table_at(flat_list list, size_t index) {
    return table_at(list.file, follow(list.file, list.at + index * OFFSET_SIZE));
}

span flat_string_at(flat_list list, size_t index) {
    return text_at(list.file, follow(list.file, list.at + index * OFFSET_SIZE));
}
