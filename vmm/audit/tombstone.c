#include "audit/tombstone.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/record.h"

/* The name is "pruned-REASON-SIGNATURE". What is signed cannot pass for a line of a record or of
 * the ledger, since those begin with a brace. */
#define NAME_PREFIX "pruned-"
#define NAME_FORMAT NAME_PREFIX "%s-%s"
#define NAME_PATTERN NAME_PREFIX "%15[a-z]-%128[0-9a-f]"
#define MESSAGE_FORMAT "mvbox pruned %s for %s"
#define MESSAGE_SIZE (sizeof MESSAGE_FORMAT + RECORD_MAX_NAME + TOMBSTONE_REASON_SIZE)

bool tombstone_place(int folder, const char *id, const char *reason, const struct key *key)
{
    char message[MESSAGE_SIZE], signature[SIGNATURE_TEXT], name[NAME_MAX + 1];
    snprintf(message, sizeof message, MESSAGE_FORMAT, id, reason);
    key_sign(key, message, strlen(message), signature);
    snprintf(name, sizeof name, NAME_FORMAT, reason, signature);
    return renameat(folder, RECORD_EVENTS, folder, name) == 0;
}

/* A file with a second link, as in a backup made by "cp -al", must keep its content. */
static bool empty_file(int folder, const char *name)
{
    struct stat status;
    autoclose int fd = folder_open_file(folder, name, O_WRONLY);
    return fd >= 0 && fstat(fd, &status) == 0 && (status.st_nlink > 1 || ftruncate(fd, 0) == 0);
}

bool tombstone_free_space(int folder)
{
    json_auto_t *names = folder_names(folder);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        bool is_mark = strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0;
        if (is_mark ? !empty_file(folder, name) : unlinkat(folder, name, 0) < 0)
            return false;
    }
    return names;
}

bool tombstone_find(int folder, const char *id, const struct buffer *keyring,
                    char reason[TOMBSTONE_REASON_SIZE])
{
    json_auto_t *names = folder_names(folder);
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        char message[MESSAGE_SIZE], signature[SIGNATURE_TEXT] = "";
        if (sscanf(name, NAME_PATTERN, reason, signature) != 2)
            continue;
        snprintf(message, sizeof message, MESSAGE_FORMAT, id, reason);
        if (keyring_has_signed(keyring, message, strlen(message), signature))
            return true;
    }
    return false;
}
