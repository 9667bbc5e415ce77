/* Einsum. */
#include "ops/matmul/einsum.h"

#include <string.h>

typedef struct {
    label_list letters;
    bool has_ellipsis;
    int ellipsis; /* how many letters come before it */
} term;

typedef struct {
    const string *equation;
    term *terms; /* the inputs', and then the output's */
} einsum_params;

static int label_of(char letter) {
    if (letter >= 'A' && letter <= 'Z')
        return letter - 'A';
    return letter >= 'a' && letter <= 'z' ? letter - 'a' + LETTER_LABELS / 2 : -1;
}

/* Stops at the first character that cannot continue the term. */
static const char *read_term(const char *at, term *t) {
    for (;; at++) {
        if (!t->has_ellipsis && strncmp(at, "...", 3) == 0) {
            t->has_ellipsis = true;
            t->ellipsis = t->letters.count;
            at += 2;
        } else if (label_of(*at) >= 0 && t->letters.count < MAX_RANK) {
            t->letters.at[t->letters.count++] = (uint8_t)label_of(*at);
        } else if (*at != ' ') {
            return at;
        }
    }
}

static linnet_status *imply_result(const size_t *uses, term *result) {
    result->has_ellipsis = true;
    for (int label = 0; label < LETTER_LABELS; label++) {
        if (uses[label] != 1)
            continue;
        if (result->letters.count == MAX_RANK)
            return UNSUPPORTED("the result's rank is above the limit of %d", MAX_RANK);
        result->letters.at[result->letters.count++] = (uint8_t)label;
    }
    return NULL;
}

static bool is_fit_result(const size_t *uses, const label_list *letters) {
    for (int i = 0; i < letters->count; i++)
        if (!uses[letters->at[i]])
            return false;
    return __builtin_popcountll(set_of_labels(letters)) == letters->count;
}

static linnet_status *read_equation(region *memory, const node *n) {
    einsum_params *p = n->params;
    if (!p->equation)
        return BAD_MODEL("attribute 'equation' is missing");
    NEED(p->terms = REGION_NEW(memory, term, n->input_count + 1));
    const char *text = p->equation->bytes, *at = text;
    size_t uses[LETTER_LABELS] = {0}, count = 0;
    do {
        term *t = &p->terms[count];
        at = read_term(at + (count > 0), t);
        for (int i = 0; i < t->letters.count; i++)
            uses[t->letters.at[i]]++;
    } while (++count < n->input_count && *at == ',');
    term *result = &p->terms[n->input_count];
    bool is_explicit = strncmp(at, "->", 2) == 0;
    if (is_explicit)
        at = read_term(at + 2, result);
    if (count < n->input_count || *at == ',')
        return BAD_MODEL("equation '%s' does not have one term for each of %zu inputs", text,
                         n->input_count);
    if (at != text + p->equation->size)
        return BAD_MODEL("equation '%s' cannot be read from '%s' on", text, at);
    if (!is_fit_result(uses, &result->letters))
        return BAD_MODEL("the result of equation '%s' repeats a letter, or has a new one", text);
    return is_explicit ? NULL : imply_result(uses, result);
}

label_list einsum_labels(const node *n, size_t index, int rank) {
    const term *t = &((const einsum_params *)n->params)->terms[index];
    int hidden = rank - t->letters.count;
    label_list list = {rank};
    for (int axis = 0; axis < rank; axis++) {
        int past = axis - t->ellipsis;
        if (past >= 0 && past < hidden)
            list.at[axis] = (uint8_t)(LABELS - hidden + past);
        else
            list.at[axis] = t->letters.at[past < 0 ? axis : axis - hidden];
    }
    return list;
}

static linnet_status *measure_input(const op_call *c, size_t input, dim *sizes) {
    const tensor *x = c->in[input];
    label_list labels = einsum_labels(c->node, input, x->rank);
    for (int axis = 0; axis < x->rank; axis++) {
        dim *size = &sizes[labels.at[axis]], own = x->dims[axis];
        bool fits = *size == 1 || own == 1 || !dims_conflict(*size, own);
        for (int other = 0; other < axis; other++)
            fits &= labels.at[other] != labels.at[axis] || !dims_conflict(x->dims[other], own);
        if (!fits)
            return INVALID("axis %d of input %zu, of shape %s, differs from another of its label",
                           axis, input, shape_text(x).text);
        *size = dim_broadcast(c->dims, *size, own);
    }
    return NULL;
}

/* Gives each label's size, and the result's rank. */
static linnet_status *measure(const op_call *c, dim *sizes, int *rank) {
    const term *terms = ((const einsum_params *)c->params)->terms,
               *result = &terms[c->node->input_count];
    for (int label = 0; label < LABELS; label++)
        sizes[label] = 1;
    *rank = result->letters.count;
    for (size_t i = 0; i < c->node->input_count; i++) {
        int named = terms[i].letters.count;
        TRY(op_expect_rank(c->in[i], named, terms[i].has_ellipsis ? MAX_RANK : named));
        TRY(measure_input(c, i, sizes));
        if (result->has_ellipsis)
            *rank = (int)max_int(*rank, result->letters.count + c->in[i]->rank - named);
    }
    return *rank > MAX_RANK ? UNSUPPORTED("the result's rank is above the limit of %d", MAX_RANK)
                            : NULL;
}

static linnet_status *infer_einsum(op_call *c) {
    dim sizes[LABELS];
    int rank;
    TRY(measure(c, sizes, &rank));
    label_list labels = einsum_labels(c->node, c->node->input_count, rank);
    c->out[0]->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        c->out[0]->dims[axis] = sizes[labels.at[axis]];
    return NULL;
}

/* Counts through all values of some labels. */
typedef struct {
    const dim *sizes;
    dim index[LABELS];
} counter;

static bool count_on(counter *at, const uint8_t *labels, int count) {
    while (count--) {
        if (++at->index[labels[count]] < at->sizes[labels[count]])
            return true;
        at->index[labels[count]] = 0;
    }
    return false;
}

static size_t offset_at(const counter *at, const tensor *x, const label_list *labels) {
    dim offset = 0;
    for (int axis = 0; axis < x->rank; axis++)
        offset = offset * x->dims[axis] + (x->dims[axis] == 1 ? 0 : at->index[labels->at[axis]]);
    return (size_t)offset;
}

typedef struct {
    double real;
    uint64_t integer;
} number;

static void add_product(const op_call *c, const counter *at, number *sum) {
    const label_list *labels = c->scratch;
    number product = {1, 1};
    for (size_t i = 0; i < c->node->input_count; i++) {
        size_t offset = offset_at(at, c->in[i], &labels[i]);
        if (type_in(c->in[i]->type, TYPES_FLOAT))
            product.real *= real_at(c->in[i], offset);
        else
            product.integer *= (uint64_t)int_at(c->in[i], offset);
    }
    sum->real += product.real;
    sum->integer += product.integer;
}

static size_t einsum_scratch(const op_call *c) {
    return c->node->input_count * sizeof(label_list);
}

static linnet_status *run_einsum(const op_call *c) {
    const tensor *y = c->out[0];
    dim sizes[LABELS];
    int rank, summed_count = 0;
    TRY(measure(c, sizes, &rank));
    for (size_t i = 0; i < c->node->input_count; i++)
        ((label_list *)c->scratch)[i] = einsum_labels(c->node, i, c->in[i]->rank);
    label_list kept = einsum_labels(c->node, c->node->input_count, rank);
    uint8_t summed[LABELS];
    bool has_terms = true;
    for (int label = 0; label < LABELS; label++) {
        has_terms &= sizes[label] > 0;
        if (sizes[label] > 1 && !(set_of_labels(&kept) >> label & 1))
            summed[summed_count++] = (uint8_t)label;
    }
    counter at = {sizes};
    for (size_t i = 0, terms = 0; (i == 0 || count_on(&at, kept.at, kept.count)) && !stop_due();
         i++) {
        number sum = {0};
        for (bool more = has_terms; more && !stop_due_at(terms++, 16);
             more = count_on(&at, summed, summed_count))
            add_product(c, &at, &sum);
        if (type_in(y->type, TYPES_FLOAT))
            set_real(y, i, sum.real);
        else
            set_int(y, i, (int64_t)sum.integer);
    }
    return NULL;
}

const op *const einsum_ops[] = {
    OP(Einsum, 12, "T+>T", TYPES_NUMBER, infer_einsum, run_einsum, .scratch_size = einsum_scratch,
       .prepare = read_equation, PARAMS(einsum_params, TEXT(einsum_params, equation))),
    NULL,
};
