/* Just enough .npy: version 1, float32, C order, on a little-endian machine. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 32 };

typedef struct {
    int rank;
    long shape[MAX_RANK], size;
    float *data;
} Tensor;

static void require(int holds, const char *folder, const char *name, const char *fault) {
    if (!holds) {
        fprintf(stderr, "%s/%s: %s\n", folder, name, fault);
        exit(1);
    }
}

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, mode);
    require(file != NULL, folder, name, "cannot open it");
    return file;
}

/* Reads a list such as "2, 3)" or "0, -1]", and returns its length. */
static int read_integers(const char *text, long values[MAX_RANK]) {
    int count = 0;
    for (char *end; count < MAX_RANK; text = end + strspn(end, ", ")) {
        values[count] = strtol(text, &end, 10);
        if (end == text) break;
        count++;
    }
    return count;
}

static Tensor read_npy(const char *folder, const char *name) {
    FILE *file = open_in(folder, name, "rb");
    char header[1024] = "";
    int has_header = !fseek(file, 10, SEEK_SET) && fgets(header, sizeof header, file);
    require(has_header && strstr(header, "'<f4'"), folder, name, "it is not float32");

    Tensor tensor = {.size = 1};
    tensor.rank = read_integers(strchr(header, '(') + 1, tensor.shape);
    for (int axis = 0; axis < tensor.rank; axis++) tensor.size *= tensor.shape[axis];
    tensor.data = calloc(tensor.size + 1, sizeof(float));
    long count = fread(tensor.data, sizeof(float), tensor.size, file);
    require(count == tensor.size, folder, name, "it is truncated");
    fclose(file);
    return tensor;
}

static void write_npy(const char *folder, const char *name, Tensor tensor) {
    char header[1024] = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
    for (int axis = 0; axis < tensor.rank; axis++)
        sprintf(header + strlen(header), "%ld,", tensor.shape[axis]);
    strcat(header, ")}");
    while ((10 + strlen(header) + 1) % 64) strcat(header, " ");
    int length = strlen(strcat(header, "\n"));

    FILE *file = open_in(folder, name, "wb");
    fprintf(file, "\x93NUMPY%c%c%c%c%s", 1, 0, length % 256, length / 256, header);
    fwrite(tensor.data, sizeof(float), tensor.size, file);
    require(!fclose(file), folder, name, "cannot write it");
}
