/* What a task may reach outside its VM: hosts, secrets and tools. A zeroed one grants nothing. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

#define MAX_CONNECTIONS 256

struct grants {
    /* Arrays, or NULL. The first three are as in the configuration of proto/gateway.h. */
    json_t *allow, *resolve, *secrets;
    json_t *setup_allow;  /* the same as `allow`, for the setup alone */
    json_t *secret_files; /* an object: a secret's name, and the path of its file */
    json_t
        *secret_headers; /* an object: a value of --secret, and the headers that it is limited to */
    json_t *tools;       /* an object: each name, and its program */
    json_t *ca_files;    /* their paths, */
    struct buffer ca;    /* and their certificates */
    json_t *publish;     /* an array of the values of --publish, or NULL; see publish.h */
    json_t *ca_seed;     /* see proto/gateway.h; or NULL */
    const char *proxy;
    bool inspects;    /* the gateway may terminate TLS */
    bool is_narrowed; /* a server's client has chosen among the policy's hosts */
    uint64_t max_connections, max_rate, max_bytes_sent;
    uint64_t bytes_sent; /* before the save that the sandbox comes from */
    uint64_t max_calls, max_reply, call_timeout_ms;
};

extern const struct grants no_grants;

/* Each of these checks one value of the option of its name, and adds it. */
bool grants_allow(struct grants *grants, const char *text, struct error *error);
bool grants_setup_allow(struct grants *grants, const char *text, struct error *error);
bool grants_resolve(struct grants *grants, const char *text, struct error *error);
bool grants_ca_file(struct grants *grants, const char *path, struct error *error);
bool grants_secret(struct grants *grants, const char *text, struct error *error);
bool grants_secret_file(struct grants *grants, const char *text, struct error *error);
bool grants_tool(struct grants *grants, const char *text, struct error *error);
bool grants_publish(struct grants *grants, const char *text, struct error *error);
bool grants_proxy(struct grants *grants, const char *text, struct error *error);

/* Limits requests to the hosts of `rule` to these methods and path prefixes, without allowing any
 * host. Takes over the arrays; NULL stands for any. */
void grants_narrow(struct grants *grants, const char *rule, json_t *methods, json_t *paths);

/* Gives the task's CA a key that can be carried across a save. */
void grants_seed_ca(struct grants *grants);

/* For each secret's name, its placeholder and then those that it has inherited. */
json_t *grants_list_placeholders(const struct grants *grants);

/* Takes the placeholders of such a list. A fork keeps its own, and honours these too, since its
 * running programs have read them. */
void grants_inherit_placeholders(struct grants *grants, const json_t *saved, bool forks);

/* Limits the secret of a value of --secret to `headers`, an array of names, which is borrowed. */
void grants_limit_headers(struct grants *grants, const char *secret, json_t *headers);

/* The path of a secret's file; NULL if its value comes from the environment. */
const char *grants_find_secret_file(const struct grants *grants, const char *name);

/* Call these when all options have been applied. The first fails unless a value of --secret has a
 * usable value, and keeps no copy of that. The second fails for a file that no secret takes. */
bool grants_check_secret(const struct grants *grants, const char *text, struct error *error);
bool grants_check_secret_files(const struct grants *grants, struct error *error);

/* Whether the task can reach any host. */
bool grants_open_network(const struct grants *grants);

/* Whether the task or its setup can. */
bool grants_need_gateway(const struct grants *grants);

/* Whether the guest must trust certificates beyond those of its image. */
bool grants_need_trust(const struct grants *grants);

/* Appends to `variables` each "NAME=VALUE" (a char *) that points programs at those. */
void grants_add_trust_variables(const struct grants *grants, struct buffer *variables);

/* Appends to `variables` a "NAME=VALUE" (a char *) for each secret's placeholder, and those that
 * point programs at the trusted certificates. */
void grants_add_variables(const struct grants *grants, struct buffer *variables);

/* Writes the gateway's configuration, with the fields of `more`. The secrets' values are read from
 * the environment or their files only now, and no copy of one stays in memory. */
bool grants_write_configuration(const struct grants *grants, json_t *more, int fd,
                                struct error *error);

/* Overwrites the secrets' values in this process's environment. */
void grants_wipe_secrets(const struct grants *grants);

/* Adds the grants to a record's `policy`, without the secrets' values. */
void grants_describe(const struct grants *grants, json_t *policy);
