/* Prints the operator table for tools/operator_table.py: a domain, a name, an opset and the element
 * types of the main inputs on each line, with tabs between. */
#include "ops/table.h"

#include <stdio.h>

static void print_row(const op *row) {
    printf("%s\t%s\t%d", op_domain(row), row->name, row->since);
    for (int type = LINNET_FLOAT32; type <= LINNET_FLOAT6E3M2; type++)
        if (type_in((linnet_type)type, (type_set)row->types))
            printf("\t%s", linnet_type_name((linnet_type)type));
    printf("\n");
}

int main(void) {
    for (size_t i = 0; i < op_family_count; i++)
        for (const op *const *row = op_families[i]; row && *row; row++)
            if (*row != &left_out_op)
                print_row(*row);
    return 0;
}
