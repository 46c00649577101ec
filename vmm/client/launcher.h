/* The launcher is a small process that does for a front end what needs the host's privileges: it
 * reads the configuration, holds the values of secrets, and starts brokers. The front end, which
 * parses its clients' bytes, can then give all of that up (confine.h).
 *
 * The launcher does not trust the front end, and parses nothing that comes from it. A request is a
 * number that selects one of the operator's profiles, and descriptors that go to the broker unread.
 *
 * A profile is an object: "config" is for BROKER_FD_CONFIG of proto/broker.h, and the keys of
 * "variables" name what the broker gets of the environment. Without them, it gets all. If the
 * "config" asks for a pool, the launcher keeps one running until the profiles are replaced. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Runs in the launcher. It appends to `profiles`, and returns the settings that the front end
 * needs, which must hold no secret; or NULL with an error. */
typedef json_t *launcher_loader(void *context, json_t *profiles, struct error *error);

struct launcher {
    int socket;
    pid_t pid;
};

/* A broker that has been started. It is a child of the front end. */
struct broker_process {
    pid_t pid;
    int pidfd;
};

/* Forks the launcher, which ends when the caller does. `mvbox` is the path of that program. */
bool launcher_open(struct launcher *launcher, const char *mvbox, launcher_loader *load,
                   void *context, struct error *error);

/* Has the launcher call its loader, and returns the settings. After a failure, which is NULL, the
 * earlier profiles stay. */
json_t *launcher_load(struct launcher *launcher, struct error *error);

/* Starts a broker with that profile. `control` and `request` are borrowed, and become its
 * BROKER_FD_CONTROL and BROKER_FD_REQUEST. */
bool launcher_start_broker(struct launcher *launcher, uint32_t profile, int control, int request,
                           struct broker_process *broker, struct error *error);

/* Ends the launcher, and waits for it. */
void launcher_close(struct launcher *launcher);

/* For a loader: has a broker check `config` without starting a sandbox, and returns its "checked"
 * message; or NULL with an error. That broker gets the whole environment, since only it can find
 * out which secrets the policy names. */
json_t *launcher_dry_run(const json_t *config, struct error *error);
