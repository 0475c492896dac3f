#include "object/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

#define LIBRARY "libdebuginfod.so.1"
// The library's own default is 90 s, and more for each retry. DEBUGINFOD_TIMEOUT restores its ways.
#define SILENCE_SECONDS 10

// The library's interface, declared here so that the build needs no header.
typedef struct Client Client;
typedef int (*ProgressFunction)(Client *client, long done, long total);
static struct {
    Client *(*begin)(void);
    void (*end)(Client *client);
    void (*set_progressfn)(Client *client, ProgressFunction function);
    void (*set_user_data)(Client *client, void *data);
    void *(*get_user_data)(Client *client);
    int (*find_debuginfo)(Client *client, const unsigned char *build_id, int length, char **path);
} library;

static GMutex lock; // held for a whole request
static _Atomic(char *) failure;

typedef struct {
    const atomic_bool *cancelled;
    long done;
    int64_t heard_ns;
    bool timed_out;
} Request;

bool debuginfod_is_wanted(void)
{
    const char *urls = g_getenv("DEBUGINFOD_URLS");
    return urls && urls[strspn(urls, " ")] != '\0';
}

const char *debuginfod_failure(void)
{
    return failure;
}

static bool load_library(void)
{
    if (library.begin)
        return true;
    void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (handle && (library.end = dlsym(handle, "debuginfod_end")) &&
        (library.set_progressfn = dlsym(handle, "debuginfod_set_progressfn")) &&
        (library.set_user_data = dlsym(handle, "debuginfod_set_user_data")) &&
        (library.get_user_data = dlsym(handle, "debuginfod_get_user_data")) &&
        (library.find_debuginfo = dlsym(handle, "debuginfod_find_debuginfo")) &&
        (library.begin = dlsym(handle, "debuginfod_begin")))
        return true;
    failure = g_strdup_printf("DEBUGINFOD_URLS is set, but elfutils' client library cannot be "
                              "loaded (%s), so no debug file was asked for; install it, on Debian "
                              "as libdebuginfod1",
                              dlerror());
    return false;
}

// Called about once a second, even while nothing arrives. Not zero ends the request.
static int on_progress(Client *client, long done, long total)
{
    Request *request = library.get_user_data(client);
    if (done != request->done) {
        request->done = done;
        request->heard_ns = clock_now_ns();
    }
    request->timed_out = !g_getenv("DEBUGINFOD_TIMEOUT") &&
                         clock_now_ns() - request->heard_ns > SILENCE_SECONDS * NS_PER_SECOND;
    return request->timed_out || (request->cancelled && *request->cancelled);
}

// Returns 0 or an errno.
static int find(const char *build_id, Request *request, char **path)
{
    Client *client = library.begin();
    if (!client)
        return ENOMEM;
    library.set_user_data(client, request);
    library.set_progressfn(client, on_progress);
    char *found = NULL;
    int fd = library.find_debuginfo(client, (const unsigned char *)build_id, 0, &found);
    library.end(client);
    if (fd < 0)
        return request->timed_out ? ETIMEDOUT : -fd;
    close(fd);
    *path = g_strdup(found);
    free(found);
    return 0;
}

char *debuginfod_fetch(const char *build_id, const atomic_bool *cancelled)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    if (!debuginfod_is_wanted() || failure || !load_library())
        return NULL;
    Request request = {.cancelled = cancelled, .heard_ns = clock_now_ns()};
    char *path = NULL;
    int problem = find(build_id, &request, &path);
    // The URLs are not repeated: they may hold a password, and a recording keeps its warnings.
    if (problem && problem != ENOENT && !(cancelled && *cancelled))
        failure = g_strdup_printf("debuginfod failed (%s), so no more debug files were asked for; "
                                  "check DEBUGINFOD_URLS, or unset it. DEBUGINFOD_VERBOSE=1 shows "
                                  "the requests",
                                  g_strerror(problem));
    return path;
}
