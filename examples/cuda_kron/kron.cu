// The Kronecker product of strided operands. T is defined by whoever compiles this.

struct Axis {
    long long length, y_length, x_stride, y_stride;  // strides count elements, and may be negative
};

extern "C" __global__ void kron(const T *x, const T *y, T *out, const Axis *axes, int rank,
                                long long size) {
    long long position = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (position >= size) return;
    long long rest = position, x_at = 0, y_at = 0;
    for (int number = rank - 1; number >= 0; number--) {
        Axis axis = axes[number];
        long long index = rest % axis.length;
        rest /= axis.length;
        x_at += index / axis.y_length * axis.x_stride;
        y_at += index % axis.y_length * axis.y_stride;
    }
    out[position] = x[x_at] * y[y_at];
}
