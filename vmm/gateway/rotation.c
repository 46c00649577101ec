#include "gateway/rotation.h"

#include <string.h>
#include <sys/socket.h>

/* Guards the socket, which has one question open at a time, and all changes to the secrets. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Returns the helper's answer, which stays valid while the lock is held. */
static const char *ask_helper(uint32_t file)
{
    static char answer[GATEWAY_MAX_SECRET + 1];
    ssize_t size = -1;
    if (send(GATEWAY_FD_SECRETS, &file, sizeof file, MSG_NOSIGNAL) == sizeof file)
        size = TEMP_FAILURE_RETRY(recv(GATEWAY_FD_SECRETS, answer, GATEWAY_MAX_SECRET, 0));
    if (size <= 0)
        return "\0the sandbox's helper, which reads the file, has ended";
    answer[size] = '\0';
    return answer;
}

/* An older value is never freed, since another thread may be using it. */
static void refresh(struct connection *connection, struct secret *secret, const char *answer)
{
    if (!*answer && !secret->is_stale)
        connection_report_secret(connection, GATEWAY_SECRET_STALE, secret, answer + 1);
    secret->is_stale = !*answer;
    if (secret->is_stale || strcmp(answer, secret->value->text) == 0)
        return;
    struct secret_value *value = must(malloc(sizeof *value));
    *value = (struct secret_value){must(strdup(answer)), secret->value};
    secret->value = value;
    connection_report_secret(connection, GATEWAY_SECRET_ROTATED, secret, "");
}

void rotation_refresh(struct connection *connection)
{
    for (size_t i = 0; i < connection->config->secret_count; i++) {
        struct secret *secret = &connection->config->secrets[i];
        if (secret->file < 0 || !rule_covers(&secret->rule, &connection->target))
            continue;
        pthread_mutex_lock(&lock);
        refresh(connection, secret, ask_helper((uint32_t)secret->file));
        pthread_mutex_unlock(&lock);
    }
}
