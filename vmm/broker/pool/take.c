#include "broker/pool/take.h"

#include <signal.h>
#include <string.h>

#include "base/abstract_socket.h"
#include "base/confine/privilege.h"
#include "broker/pool/offer.h"
#include "broker/sandbox.h"

/* A pool answers at once, unless it has been suspended. */
#define ANSWER_MS 5000

static bool ask(const struct sandbox *sandbox, struct offer *offer)
{
    char key[POOL_KEY_TEXT], address[POOL_ADDRESS_TEXT];
    offer_make_key(sandbox, key);
    offer_make_address(key, cgroup_place(&sandbox->cgroup), address);
    autoclose int pool = abstract_connect(address);
    return pool >= 0 && abstract_peer_is_same_user(pool) &&
           poll(&(struct pollfd){pool, POLLIN, 0}, 1, ANSWER_MS) == 1 && offer_receive(pool, offer);
}

/* The pool's worker has been confined with no folder to write in. It sleeps, so once it has been
 * sent SIGKILL it reads nothing more of the stream. */
static void adopt_worker(struct sandbox *sandbox, struct offer *offer)
{
    int *fds = offer->fds;
    struct child worker = {offer->about.worker, .pidfd = take_fd(&fds[POOL_FD_WORKER])};
    if (!sandbox->outputs.path) {
        guest_adopt_worker(sandbox, worker, take_fd(&fds[POOL_FD_MESSAGES]),
                           take_fd(&fds[POOL_FD_GATEWAY]));
        return;
    }
    child_kill(&worker);
    sandbox->guest.has_stream = true;
    sandbox->guest.stream = take_fd(&fds[POOL_FD_STREAM]);
}

void pool_take(struct sandbox *sandbox)
{
    struct offer offer;
    if (!ask(sandbox, &offer))
        return;
    const struct pool_offer *about = &offer.about;
    int *fds = offer.fds;
    /* This fails from another PID namespace, from which the VM could not be killed either. */
    struct child monitor = {about->monitor, .pidfd = fds[POOL_FD_MONITOR]};
    if (!child_signal(&monitor, SIGCONT)) {
        offer_close(&offer);
        return;
    }
    take_fd(&fds[POOL_FD_MONITOR]);

    struct start *start = &sandbox->start;
    start->from_snapshot = start->from_pool = start->has_standby = true;
    start->standby = take_fd(&fds[POOL_FD_STANDBY]);
    start->snapshot = take_fd(&fds[POOL_FD_SNAPSHOT]);
    start->warm = about->warm;
    start->cache.check_is_due = about->check_is_due;
    memcpy(sandbox->id, about->id, sizeof sandbox->id);
    /* A broker that may use no cgroup leaves the VM in the pool's, but its gateway has none. */
    cgroup_adopt(&sandbox->cgroup, sandbox->id, about->memory_cap);
    sandbox->missing_layers =
        about->missing_layers | (sandbox->cgroup.parent < 0 ? LAYER_CGROUP : 0);
    vm_adopt(&sandbox->guest.vm, sandbox->supervisor, monitor, &start->standby,
             take_fd(&fds[POOL_FD_CONTROL]), take_fd(&fds[POOL_FD_CONSOLE]));
    adopt_worker(sandbox, &offer);
    offer_close(&offer);
}
