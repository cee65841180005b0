/* A PMIx client. The last rank dies, and each of the others says which death it hears of. */
#include <pmix.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static _Atomic int dead = -1;

static void hear(size_t id, pmix_status_t code, const pmix_proc_t *source, pmix_info_t *facts,
                 size_t count, pmix_info_t *results, size_t result_count,
                 pmix_event_notification_cbfunc_fn_t done, void *token) {
    for (size_t i = 0; i < count; i++)
        if (PMIX_CHECK_KEY(&facts[i], PMIX_EVENT_AFFECTED_PROC)) dead = facts[i].value.data.proc->rank;
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, token);
}

int main(void) {
    pmix_proc_t self;
    pmix_status_t code = PMIX_ERR_PROC_TERM_WO_SYNC;
    if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS) return 1;
    PMIx_Register_event_handler(&code, 1, NULL, 0, hear, NULL, NULL);
    if (PMIx_Fence(NULL, 0, NULL, 0) != PMIX_SUCCESS) return 1;
    if (self.rank + 1 == atoi(getenv("MPIPROXY_SIZE"))) raise(SIGKILL);
    for (int turn = 0; turn < 3000 && dead < 0; turn++) usleep(10000);
    printf("rank %d hears of rank %d\n", self.rank, dead);
    return PMIx_Finalize(NULL, 0);
}
