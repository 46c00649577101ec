#include "workspace/credentials.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

#define MAX_GIT_FILE (64 * MIB)

/* Each pattern matches the end of a path, in any case. */
// clang-format off
static const char *const by_name[] = {
    ".env", ".env.*", "*.env", ".dev.vars", ".netrc", "_netrc", ".git-credentials", ".npmrc",
    ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".vault-token", ".s3cfg", ".boto", ".dockercfg",
    "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk",
    "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx", "*.tfstate", "*.tfstate.backup",
    "credentials.json", ".credentials.json", "credentials.toml", "credentials.tfrc.json",
    "application_default_credentials.json", "client_secret*.json", "master.key", "kubeconfig",
    ".aws/credentials", ".cargo/credentials", ".gem/credentials", ".docker/config.json",
    ".kube/config", "gh/hosts.yml", ".streamlit/secrets.toml", "private-keys-v1.d/*", NULL};
static const char *const templates[] = {
    "*.example", "*.sample", "*.template", "*.dist", "example.env", "sample.env", NULL};
/* These count if they have a private key in them. */
static const char *const by_contents[] = {
    "*.pem", "*.key", "*.p8", "*.asc", "*_key", "id_*", ".ssh/*", "*key*.json",
    "*service?account*.json", NULL};
// clang-format on

static bool matches(const char *const *patterns, const char *path)
{
    const char *name = basename(path), *last_two = name > path ? name - 1 : path;
    while (last_two > path && last_two[-1] != '/')
        last_two--;
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, strchr(*patterns, '/') ? last_two : name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool credentials_named(const char *path)
{
    return matches(by_name, path) && !matches(templates, path);
}

bool credentials_in_file(const struct walk *walk)
{
    if (!S_ISREG(walk->status.st_mode))
        return false;
    if (!matches(by_contents, walk->path) || credentials_named(walk->path))
        return credentials_named(walk->path);
    char start[32 * KIB];
    autoclose int fd = walk_open(walk);
    ssize_t size = read(fd, start, sizeof start);
    return size > 0 && memmem(start, (size_t)size, " PRIVATE KEY", strlen(" PRIVATE KEY"));
}

static bool sets_secret(const char *line)
{
    const char *header_end = line[strspn(line, " \t")] == '[' ? strchr(line, ']') : NULL;
    line = header_end ? header_end + 1 : line;
    autofree char *key = text_copy(line, strcspn(line, "="));
    return strchr(line, '=') && fnmatch("*@(extraheader|pass|token|secret|helper|apikey)*", key,
                                        FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* A token often stands in the place of the user's name, so only SSH's URLs keep theirs. */
static void append_without_logins(struct buffer *out, const char *line)
{
    for (const char *mark; (mark = strstr(line, "://"));) {
        bool is_ssh = mark - line >= 3 && strncmp(mark - 3, "ssh", 3) == 0;
        const char *host = mark + strlen("://");
        const char *at = memrchr(host, '@', strcspn(host, "/ \t\"\n"));
        buffer_append(out, line, (size_t)(host - line));
        line = at && (!is_ssh || memchr(host, ':', (size_t)(at - host))) ? at + 1 : host;
    }
    buffer_append(out, line, strlen(line));
}

bool credentials_scrub_git_file(const struct walk *walk, struct buffer *scrubbed)
{
    if (!S_ISREG(walk->status.st_mode) || !strstr(walk->path, ".git/"))
        return false;
    bool is_config = fnmatch("*.git/?(*/)config?(.worktree)", walk->path, FNM_EXTMATCH) == 0;
    if (!is_config && fnmatch("*.git/?(*/)@(logs/*|FETCH_HEAD)", walk->path, FNM_EXTMATCH) != 0)
        return false;
    autobuffer struct buffer text = {0};
    autoclose int fd = walk_open(walk);
    if (fd < 0 || !buffer_read_file(&text, fd, MAX_GIT_FILE))
        return errno == EFBIG;

    size_t whole = text.size;
    for (bool dropping = false; text.size > 0;) {
        const char *start = buffer_data(&text), *end = memchr(start, '\n', text.size);
        size_t size = end ? (size_t)(end + 1 - start) : text.size;
        autofree char *line = text_copy(start, size);
        dropping = dropping || (is_config && sets_secret(line));
        if (!dropping)
            append_without_logins(scrubbed, line);
        dropping = dropping && (strstr(line, "\\\n") || strstr(line, "\\\r\n"));
        buffer_consume(&text, size);
    }
    return scrubbed->size < whole;
}
