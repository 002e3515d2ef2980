// SPDX-License-Identifier: GPL-2.0
/* Every rank sends a block of its own to every rank, which checks it. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Blocks this large go straight to their rank, so every pair connects. */
#define BLOCK 2048

static int word(int from, int to, int index)
{
	return from << 24 | to << 16 | index;
}

int main(int argc, char **argv)
{
	int rank, ranks, wrong = 0, all_wrong;
	int *sent, *received;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	sent = calloc(ranks * BLOCK, sizeof(int));
	received = calloc(ranks * BLOCK, sizeof(int));
	if (!sent || !received)
		MPI_Abort(MPI_COMM_WORLD, 1);

	for (int i = 0; i < ranks * BLOCK; i++)
		sent[i] = word(rank, i / BLOCK, i % BLOCK);
	MPI_Alltoall(sent, BLOCK, MPI_INT, received, BLOCK, MPI_INT, MPI_COMM_WORLD);
	for (int i = 0; i < ranks * BLOCK; i++)
		wrong += received[i] != word(i / BLOCK, rank, i % BLOCK);

	MPI_Allreduce(&wrong, &all_wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks, %d wrong words\n", ranks, all_wrong);
	MPI_Finalize();
	return all_wrong != 0;
}
