// SPDX-License-Identifier: GPL-2.0
/*
 * usage: resolve_route IPV4_ADDRESS
 *
 * Takes the steps that a librdmacm program takes before it connects, and prints "dlid N" or
 * "no route".
 */
#include <arpa/inet.h>
#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

/* What librdmacm's examples and libfabric use. */
#define TIMEOUT_MS 2000
#define SERVICE_PORT 7471

int main(int argc, char **argv)
{
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(SERVICE_PORT) };
	struct rdma_cm_id *id;

	if (argc != 2 || inet_pton(AF_INET, argv[1], &to.sin_addr) != 1)
		errx(2, "usage: resolve_route IPV4_ADDRESS");
	if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP))
		err(1, "rdma_create_id");
	if (rdma_resolve_addr(id, NULL, (struct sockaddr *)&to, TIMEOUT_MS))
		err(1, "rdma_resolve_addr");
	if (rdma_resolve_route(id, TIMEOUT_MS))
		puts("no route");
	else
		printf("dlid %d\n", ntohs(id->route.path_rec->dlid));
	return 0;
}
