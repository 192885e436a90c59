/* Splits a GEMM over MPI's processes, each of which drives one GPU. MPI moves the data, and sees
 * only host memory. docs/multi-gpu.md is the guide. */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "product.h"

/* The other ranks would wait for this one for ever. MPI's own failures end the job by default. */
static void check(krm_status status)
{
    if (status != KRM_OK) {
        warnx("%s", krm_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* The ranks of each machine take its GPUs in turn. */
static int choose_gpu(void)
{
    MPI_Comm machine;
    int local_rank, count;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank);
    MPI_Comm_free(&machine);
    check(krm_device_count(&count));
    return local_rank % count;
}

/* Counting in rows lets one list of shares serve both A and C. */
static MPI_Datatype row_type(int bytes)
{
    MPI_Datatype type;
    MPI_Type_contiguous(bytes, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* From the host's memory to the host's: all that this program asks of Kermes. */
static void multiply_on_gpu(int index, const void *a, const void *b, void *c, int rows)
{
    krm_device *device;
    krm_stream *stream;
    void *gpu_a, *gpu_b, *gpu_c;
    check(krm_device_open(index, NULL, &device));
    check(krm_stream_create(device, NULL, &stream));
    check(krm_malloc(device, rows * A_ROW_BYTES, &gpu_a));
    check(krm_malloc(device, B_BYTES, &gpu_b));
    check(krm_malloc(device, rows * C_ROW_BYTES, &gpu_c));

    check(krm_copy(stream, gpu_a, a, rows * A_ROW_BYTES));
    check(krm_copy(stream, gpu_b, b, B_BYTES));
    check(multiply(stream, gpu_a, gpu_b, gpu_c, rows));
    /* This waits, because `c` is ordinary memory. With pinned memory, sync before MPI reads it. */
    check(krm_copy(stream, c, gpu_c, rows * C_ROW_BYTES));

    const krm_device_info *info = krm_device_get_info(device);
    printf("GPU %d, %s on %s: %d rows\n", index, info->chip, info->path, rows);
    krm_device_close(device);
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    int *firsts = calloc(ranks, sizeof *firsts), *rows = calloc(ranks, sizeof *rows);
    if (!firsts || !rows)
        err(1, "could not list %d ranks", ranks);
    for (int i = 0; i < ranks; i++) {
        firsts[i] = share_of(i, ranks).first;
        rows[i] = share_of(i, ranks).rows;
    }

    /* Only rank 0 has the whole of A and C. */
    static _Float16 a[M * K], my_a[M * K], b[K * N];
    static float c[M * N], my_c[M * N];
    if (rank == 0)
        make_inputs(a, b);
    MPI_Datatype a_row = row_type(A_ROW_BYTES), c_row = row_type(C_ROW_BYTES);

    MPI_Scatterv(a, rows, firsts, a_row, my_a, rows[rank], a_row, 0, MPI_COMM_WORLD);
    MPI_Bcast(b, sizeof b, MPI_BYTE, 0, MPI_COMM_WORLD);
    multiply_on_gpu(choose_gpu(), my_a, b, my_c, rows[rank]);
    MPI_Gatherv(my_c, rows[rank], c_row, c, rows, firsts, c_row, 0, MPI_COMM_WORLD);

    MPI_Type_free(&a_row);
    MPI_Type_free(&c_row);
    free(firsts);
    free(rows);
    MPI_Finalize();
    return rank == 0 && count_wrong(a, b, c) != 0;
}
