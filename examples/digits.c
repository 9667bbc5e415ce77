/* Reads three drawn digits with a small convolutional network. Usage: digits MODEL */
#include <linnet/linnet.h>

#include <stdio.h>

enum { COUNT = 3, SIDE = 8, CLASSES = 10 };

/* clang-format off */
static const char *const drawing[SIDE] = {
    "  +##+  " "  +###+ " "   +#+  ",
    " +#++#+ " "  +++## " "  +##+  ",
    " ##  +# " "     #+ " "  ## +  ",
    " ##  +# " "  +###+ " " +#+ #+ ",
    " ##  +# " "  +##+  " " ## +#+ ",
    " +#  ## " "   ##   " " #####+ ",
    " +#++#+ " "  +#+   " "   +##  ",
    "  +##+  " "  ##    " "   +#+  ",
};
/* clang-format on */

static void print_answers(const float *probabilities) {
    for (int i = 0; i < COUNT; i++, probabilities += CLASSES) {
        int best = 0;
        for (int digit = 1; digit < CLASSES; digit++)
            if (probabilities[digit] > probabilities[best])
                best = digit;
        printf("Drawing %d is a %d (%.0f%% sure)\n", i + 1, best, 100 * probabilities[best]);
    }
}

int main(int argc, char **argv) {
    float pixels[COUNT][SIDE][SIDE];
    for (int y = 0; y < SIDE; y++) {
        puts(drawing[y]);
        for (int x = 0; x < COUNT * SIDE; x++)
            pixels[x / SIDE][y][x % SIDE] =
                (float)(drawing[y][x] == '#') + 0.5f * (float)(drawing[y][x] == '+');
    }

    const int64_t shape[] = {COUNT, 1, SIDE, SIDE};
    linnet_session *session = NULL;
    linnet_tensor *input = NULL, *output = NULL;
    linnet_status *status = linnet_session_open(argc > 1 ? argv[1] : "digits.onnx", NULL, &session);
    if (!status)
        status = linnet_tensor_wrap(LINNET_FLOAT32, shape, 4, pixels, &input);
    if (!status)
        status = linnet_session_run(session, &input, 1, &output, 1);
    if (status)
        fprintf(stderr, "%s\n", linnet_status_message(status));
    else
        print_answers(linnet_tensor_data(output));

    int failed = status != NULL;
    linnet_status_free(status);
    linnet_tensor_release(output);
    linnet_tensor_release(input);
    linnet_session_release(session);
    return failed;
}
