/* The gradient of prod in float32. Usage: prod_grad CASE_FOLDER... */
#include "npy.h"

/* Which of the products an element of x belongs to. */
static long group_of(long position, const Tensor *x, const int *is_reduced) {
    long group = 0, stride = 1;
    for (int axis = x->rank - 1; axis >= 0; position /= x->shape[axis--]) {
        if (is_reduced[axis]) continue;
        group += position % x->shape[axis] * stride;
        stride *= x->shape[axis];
    }
    return group;
}

static void prod_grad(Tensor x, Tensor out, Tensor out_grad, const int *is_reduced, float *x_grad) {
#ifdef DIVIDE
    /* The textbook formula, and the bug: it is 0 / 0 where x has a zero. */
    for (long i = 0; i < x.size; i++) {
        long group = group_of(i, &x, is_reduced);
        x_grad[i] = out_grad.data[group] * out.data[group] / x.data[i];
    }
#else
    /* out_grad, times the elements before this one, times those after it. */
    float *running = malloc((out.size + 1) * sizeof(float));
    memcpy(running, out_grad.data, out.size * sizeof(float));
    for (long i = 0; i < x.size; i++) {
        long group = group_of(i, &x, is_reduced);
        x_grad[i] = running[group];
        running[group] *= x.data[i];
    }
    for (long group = 0; group < out.size; group++) running[group] = 1;
    for (long i = x.size - 1; i >= 0; i--) {
        long group = group_of(i, &x, is_reduced);
        x_grad[i] *= running[group];
        running[group] *= x.data[i];
    }
    free(running);
#endif
}

/* The attributes are at the start of case.json, so a search for their names is enough. */
static void read_reduced_axes(const char *folder, int rank, int *is_reduced) {
    char text[1024] = "";
    FILE *file = open_in(folder, "case.json", "r");
    require(fgets(text, sizeof text, file) && strstr(text, "\"dims\""), folder, "case.json", "no dims");
    fclose(file);

    long dims[MAX_RANK];
    int count = read_integers(strchr(strstr(text, "\"dims\""), '[') + 1, dims);
    int reduces_all = count == 0 || strstr(text, "\"reduce_all\": true");
    for (int axis = 0; axis < rank; axis++) is_reduced[axis] = reduces_all;
    for (int i = 0; i < count && rank; i++) is_reduced[(dims[i] + rank) % rank] = 1;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const char *folder = argv[i];
        Tensor x = read_npy(folder, "x.npy"), out = read_npy(folder, "out.npy");
        Tensor out_grad = read_npy(folder, "out_grad.npy"), x_grad = x;
        int is_reduced[MAX_RANK];
        read_reduced_axes(folder, x.rank, is_reduced);

        x_grad.data = calloc(x.size + 1, sizeof(float));
        prod_grad(x, out, out_grad, is_reduced, x_grad.data);
        write_npy(folder, "x_grad.npy", x_grad);
        free(x.data), free(out.data), free(out_grad.data), free(x_grad.data);
    }
    return 0;
}
