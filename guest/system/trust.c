#include "guest/system/trust.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mount.h>

#include "base/file/io.h"
#include "guest/system/root.h"

#define MAX_BUNDLE (4 * MIB)

/* Where Debian, Red Hat, Alpine and SUSE keep their bundles of CA certificates. */
static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                      "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem",
                                      "/etc/ssl/ca-bundle.pem"};

struct trust {
    struct link *link;
    uint32_t operation;
    struct buffer text;
};

static bool take(void *owner, const char *data, size_t size)
{
    buffer_append(&((struct trust *)owner)->text, data, size);
    return true;
}

static bool write_bundle(const struct buffer *text)
{
    autoclose int fd = open(TRUST_PATH, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return fd >= 0 && io_write_all(fd, buffer_data(text), text->size);
}

/* The new bundle is mounted over the image's, for programs that ignore variables such as
 * SSL_CERT_FILE. A resumed guest gets new certificates, so the image's own are remembered. */
static bool install(struct buffer *text, struct error *error)
{
    static struct buffer of_image;
    static bool is_installed;
    const char *original = NULL;
    for (size_t i = 0; i < COUNT(bundles) && !original && !is_installed; i++) {
        /* Before a pause, root may have made this a link to what only the agent can open. */
        autoclose int fd =
            io_open_restricted(AT_FDCWD, bundles[i], O_RDONLY | O_NONBLOCK, RESOLVE_NO_XDEV);
        original = fd >= 0 && buffer_read_file(&of_image, fd, MAX_BUNDLE) ? bundles[i] : NULL;
    }
    is_installed = true;
    buffer_append(text, buffer_data(&of_image), of_image.size);
    if (!root_set_writable(OWN_FOLDER, true) || !write_bundle(text) ||
        !root_set_writable(OWN_FOLDER, false) ||
        (original && mount(TRUST_PATH, original, NULL, MS_BIND, NULL) < 0))
        return fail_errno(error, "cannot install the task's certificates");
    return true;
}

static void closed(void *owner)
{
    struct trust *trust = owner;
    struct error error = {0};
    install(&trust->text, &error);
    link_send(trust->link, FRAME_DONE, trust->operation, error.message, strlen(error.message));
    buffer_free(&trust->text);
    free(trust);
}

void trust_receive(struct link *link, uint32_t operation)
{
    static const struct endpoint endpoint = {.write = take, .closed = closed};
    struct trust *trust = must(malloc(sizeof *trust));
    *trust = (struct trust){link, operation};
    link_attach(link, operation, STREAM_TREE, &endpoint, trust);
}
