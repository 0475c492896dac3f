#include "object/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

#define LIBRARY "libdebuginfod.so.1"
// The library's own default is 90 s, and more for each retry. DEBUGINFOD_TIMEOUT restores its ways.
#define SILENCE_SECONDS 10
#define POLL_NS (5 * NS_PER_MS)
#define GRACE_NS NS_PER_SECOND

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

// It has a thread of its own, because newer libraries make no progress calls before a download
// begins, and so cannot be stopped. Each side holds a reference.
typedef struct {
    char *build_id;
    long done;
    _Atomic int64_t heard_ns;
    atomic_bool abandoned; // set by the caller
    atomic_bool ended;     // set by the thread, after the two below
    int problem;           // 0 or an errno
    char *path;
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

// Not zero ends the request.
static int on_progress(Client *client, long done, long total)
{
    Request *request = library.get_user_data(client);
    // Until a download begins, `done` counts these calls rather than bytes.
    if (done > request->done + 1)
        request->heard_ns = clock_now_ns();
    request->done = done;
    return request->abandoned;
}

static void request_clear(void *data)
{
    Request *request = data;
    g_free(request->build_id);
    free(request->path);
}

static void *run_request(void *data)
{
    Request *request = data;
    Client *client = library.begin();
    int fd = -ENOMEM;
    if (client) {
        library.set_user_data(client, request);
        library.set_progressfn(client, on_progress);
        fd = library.find_debuginfo(client, (const unsigned char *)request->build_id, 0,
                                    &request->path);
        library.end(client);
    }
    if (fd >= 0)
        close(fd);
    request->problem = fd < 0 ? -fd : 0;
    request->ended = true;
    g_atomic_rc_box_release_full(request, request_clear);
    return NULL;
}

// Returns 0 or an errno.
static int await_request(Request *request, const atomic_bool *cancelled)
{
    bool has_limit = !g_getenv("DEBUGINFOD_TIMEOUT");
    while (!request->ended) {
        if (cancelled && *cancelled)
            return ECANCELED;
        if (has_limit && clock_now_ns() - request->heard_ns > SILENCE_SECONDS * NS_PER_SECOND)
            return ETIMEDOUT;
        clock_sleep_until(clock_now_ns() + POLL_NS);
    }
    return request->problem;
}

static int find(const char *build_id, const atomic_bool *cancelled, char **path)
{
    Request *request = g_atomic_rc_box_new0(Request);
    request->build_id = g_strdup(build_id);
    request->heard_ns = clock_now_ns();
    g_thread_unref(g_thread_new("debuginfod", run_request, g_atomic_rc_box_acquire(request)));
    int problem = await_request(request, cancelled);
    *path = problem ? NULL : g_strdup(request->path);
    // A running download stops at once, and should have before the program exits.
    request->abandoned = true;
    for (int64_t end_ns = clock_now_ns() + GRACE_NS; !request->ended && clock_now_ns() < end_ns;)
        clock_sleep_until(clock_now_ns() + POLL_NS);
    g_atomic_rc_box_release_full(request, request_clear);
    return problem;
}

char *debuginfod_fetch(const char *build_id, const atomic_bool *cancelled)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
    if (!debuginfod_is_wanted() || failure || !load_library())
        return NULL;
    char *path = NULL;
    int problem = find(build_id, cancelled, &path);
    // The URLs are not repeated: they may hold a password, and a recording keeps its warnings.
    if (problem && problem != ENOENT && !(cancelled && *cancelled))
        failure = g_strdup_printf("debuginfod failed (%s), so no more debug files were asked for; "
                                  "check DEBUGINFOD_URLS, or unset it. DEBUGINFOD_VERBOSE=1 shows "
                                  "the requests",
                                  g_strerror(problem));
    return path;
}
