/* Sums rank + 1 through Slurm's PMI-2 client alone, in two rounds, and shares a word on each host. */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) \
    if ((call) != PMI2_SUCCESS) return fprintf(stderr, "%s failed\n", #call), 1

int main(void) {
    int spawned, size, rank, program, found, len, sum = 0;
    char job[256], key[PMI2_MAX_KEYLEN], value[PMI2_MAX_VALLEN], map[PMI2_MAX_VALLEN];
    CHECK(PMI2_Init(&spawned, &size, &rank, &program));
    CHECK(PMI2_Job_GetId(job, sizeof job));
    CHECK(PMI2_Info_GetJobAttr("PMI_process_mapping", map, sizeof map, &found));
    for (int round = 0; round < 2; round++) {
        sprintf(key, "%d-%d", round, rank);
        sprintf(value, "%d", rank + 1);
        CHECK(PMI2_KVS_Put(key, value));
        CHECK(PMI2_KVS_Fence());
        for (int other = 0; other < size; other++) {
            sprintf(key, "%d-%d", round, other);
            CHECK(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &len));
            sum += atoi(value);
        }
    }
    if (atoi(getenv("MPIPROXY_LOCAL_RANK")) == 0) {
        sprintf(value, "%d", rank);
        CHECK(PMI2_Info_PutNodeAttr("first", value));
    }
    CHECK(PMI2_Info_GetNodeAttr("first", value, sizeof value, &found, 1));
    printf("rank %d of %d, sum %d, with %s, in %s\n", rank, size, sum, value, map);
    CHECK(PMI2_Finalize());
    return 0;
}
