/* Finds or starts the file server, and sends it requests. */
#include "posix.h"

#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>

enum { ID_DIGITS = 16, CONNECTION_TRIES = 4 };
#define SESSION "_MPILOC_SESSION"
#define FILE_PREFIX "mpiloc-file-"

/* The first process's id and a random number. Its descendants inherit it, and so share its server. */
static char session[48];

static const char *current_session(void) {
    if (*session) return session;
    /* bash has functions of these names, which do not work before its main. */
    const char *inherited = NEXT(getenv)(SESSION);
    if (inherited) {
        snprintf(session, sizeof session, "%s", inherited);
    } else {
        uint64_t random = time(NULL);
        syscall(SYS_getrandom, &random, sizeof random, 0);
        snprintf(session, sizeof session, "%d-%" PRIx64, getpid(), random);
        NEXT(setenv)(SESSION, session, 1);
    }
    return session;
}

__attribute__((constructor)) static void join_session(void) { current_session(); }

static bool begins_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* FNV-1a */
static uint64_t hash(const char *text) {
    uint64_t value = 0xcbf29ce484222325;
    while (*text) value = (value ^ (unsigned char)*text++) * 0x100000001b3;
    return value;
}

/* A file's server is part of its name. A process that has changed its Hadoop user or settings gets another server. */
static void choose_server(const char *link, bool is_open_file, char id[ID_DIGITS + 1]) {
    const char *prefix = is_open_file ? strrchr(link, '/') : NULL;
    if (prefix && (prefix = strstr(prefix, FILE_PREFIX))) {
        snprintf(id, ID_DIGITS + 1, "%s", prefix + strlen(FILE_PREFIX));
        return;
    }
    const char *settings[] = {"HADOOP_", "KRB5", "MPILOC_", "TMPDIR="};
    uint64_t sum = hash(current_session()) + geteuid();
    for (char **variable = environ; variable && *variable; ++variable) {
        for (size_t i = 0; i < sizeof settings / sizeof *settings; ++i) {
            if (begins_with(*variable, settings[i])) sum += hash(*variable);
        }
    }
    snprintf(id, ID_DIGITS + 1, "%016" PRIx64, sum);
}

int refuse(const char *path, int error, const char *cause) {
    char line[1024];
    int length = snprintf(line, sizeof line, "mpiloc: %.400s: %.500s\n", path, cause);
    syscall(SYS_write, STDERR_FILENO, line, length);
    return fail_with(error);
}

struct launch {
    char **words, **environment;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int error;
};

static int spawn(void *argument) {
    struct launch *launch = argument;
    launch->error =
        posix_spawn(NULL, launch->words[0], &launch->actions, &launch->attributes, launch->words, launch->environment);
    return 0;
}

/* Through a child that sends no SIGCHLD and that `wait` does not see, so that the program's children are its own.
 * The server keeps all signals blocked: a scheduler sends its warning to every process, and ranks then write a
 * checkpoint.
 */
static void spawn_detached(struct launch *launch) {
    enum { STACK_BYTES = 1 << 16 };
    char *stack = malloc(STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = stack ? clone(spawn, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, launch) : -1;
    if (child < 0) launch->error = errno;
    else waitpid(child, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(stack);
}

/* The server is no rank, and needs none of what is loaded into the program. */
static bool is_only_for_rank(const char *variable) {
    return begins_with(variable, "LD_PRELOAD=") || begins_with(variable, "PMI") || begins_with(variable, "OMPI_") ||
           begins_with(variable, "_MPILOC_RANK");
}

static char **server_environment(void) {
    size_t count = 0;
    while (environ && environ[count]) ++count;
    char **kept = calloc(count + 1, sizeof *kept);
    for (size_t from = 0, to = 0; kept && from < count; ++from) {
        if (!is_only_for_rank(environ[from])) kept[to++] = environ[from];
    }
    return kept;
}

/* It gets the listening socket as its standard input, so requests can wait there while it starts. */
static int start_server(int listener, char *id) {
    char python[PATH_MAX];
    const char *problem = find_python(python);
    if (problem) return refuse("hdfs:", EIO, problem);
    char *words[] = {python, "-P", "-m", "mpiloc.file.pmpi.posix.server", id, session, NULL};
    struct launch launch = {.words = words, .environment = server_environment()};
    posix_spawn_file_actions_init(&launch.actions);
    posix_spawn_file_actions_adddup2(&launch.actions, listener, STDIN_FILENO);
    posix_spawnattr_init(&launch.attributes);
    posix_spawnattr_setflags(&launch.attributes, POSIX_SPAWN_SETSID);
    spawn_detached(&launch);
    posix_spawn_file_actions_destroy(&launch.actions);
    free(launch.environment);
    return launch.error ? refuse(python, EIO, strerror(launch.error)) : 0;
}

static int discard(int descriptor, int error) {
    syscall(SYS_close, descriptor);
    return fail_with(error);
}

/* The socket has no file, so anybody may have taken its name. */
static int checked(int connection) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid()) return connection;
    refuse("hdfs:", EACCES, "the file server is another user's");
    return discard(connection, EACCES);
}

static int connect_to(char *id, bool may_start) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = sprintf(address.sun_path + 1, "mpiloc-%s", id);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0) return -1;
    while (TEMP_FAILURE_RETRY(connect(connection, &address, size)) < 0) {
        if (errno != ECONNREFUSED || !may_start) return discard(connection, errno);
        int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
        if (listener < 0) return discard(connection, errno);
        /* Of several processes, the one that gets the name starts the server. */
        bool failed =
            bind(listener, &address, size) < 0 || listen(listener, SOMAXCONN) < 0 || start_server(listener, id) < 0;
        int error = errno;
        syscall(SYS_close, listener);
        if (failed && error != EADDRINUSE) return discard(connection, error);
        if (failed) usleep(1000);
    }
    return checked(connection);
}

union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

/* With the request goes our standard error, on which the server names a failure's cause. */
static int send_request(int connection, struct iovec *parts, size_t count) {
    union one_descriptor control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    memcpy(CMSG_DATA(&control.header), &(int){STDERR_FILENO}, sizeof(int));
    if (connection != STDERR_FILENO && syscall(SYS_fcntl, STDERR_FILENO, F_GETFD) >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(connection, &message, MSG_NOSIGNAL)) < 0 ? fail_with(ECONNRESET) : 0;
}

/* Closes the connection. A descriptor that comes takes its number, which is the lowest free one, as `open` must give.
 */
static int receive_reply(int connection, struct reply *reply) {
    union one_descriptor control = {0};
    struct iovec whole = {reply, sizeof *reply};
    struct msghdr message = {
        .msg_iov = &whole, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(connection, &message, MSG_CMSG_CLOEXEC));
    if (length != sizeof *reply) return discard(connection, length < 0 ? errno : EPIPE);
    if (message.msg_flags & MSG_CTRUNC) reply->error = EMFILE;
    if (!message.msg_controllen) {
        syscall(SYS_close, connection);
        return 0;
    }
    int received;
    memcpy(&received, CMSG_DATA(&control.header), sizeof received);
    syscall(SYS_dup3, received, connection, O_CLOEXEC);
    syscall(SYS_close, received);
    return connection;
}

static struct iovec with_nul(const char *text) { return (struct iovec){(void *)text, strlen(text) + 1}; }

/* Gives what the server needs to know of a name's descriptor. */
static void describe(struct name name, char link[PATH_MAX]) {
    bool is_needed = name.path ? !is_hdfs_path((word)name.path) : name.descriptor >= 0;
    if (!is_needed || read_link(name.descriptor, link, PATH_MAX) < 0) *link = '\0';
}

/* `tar -C` would otherwise unpack a member of such a name over the HDFS file that it was made from. */
static bool is_below_local_directory(struct name name) {
    return name.descriptor >= 0 && is_hdfs_path((word)name.path) && kind_of(name.descriptor) == LOCAL;
}

int ask_after(void (*action)(void *), void *argument, struct request request, struct reply *reply) {
    char link[PATH_MAX], other_link[request.other.path ? PATH_MAX : 1], id[ID_DIGITS + 1];
    request.name.path = with_scheme(request.name.path);
    request.other.path = with_scheme(request.other.path);
    const char *path = request.name.path ?: "", *other_path = request.other.path ?: "";
    int errno_before = errno;
    if (strlen(path) >= PATH_MAX || strlen(other_path) >= PATH_MAX) return fail_with(ENAMETOOLONG);
    if (is_below_local_directory(request.name) || is_below_local_directory(request.other)) {
        return refuse(path, EINVAL, "an HDFS name cannot be relative to a local directory");
    }
    uses_hdfs = true;
    describe(request.name, link);
    *other_link = '\0';
    if (request.other.path) describe(request.other, other_link);
    bool is_about_all = !request.name.path && request.name.descriptor < 0;
    bool is_open_file = !request.name.path && is_file(request.name.descriptor);
    choose_server(link, is_open_file, id);
    struct iovec parts[] = {{request.numbers, sizeof request.numbers},
                            with_nul(request.call),
                            with_nul(link),
                            with_nul(path),
                            with_nul(other_link),
                            with_nul(other_path)};
    /* A server that ends for want of work resets the connections whose requests it has not read. */
    for (int tries = 0; tries < CONNECTION_TRIES; ++tries) {
        int connection = connect_to(id, !is_open_file && !is_about_all);
        int result = -1, error = errno;
        if (action && !tries) action(argument);
        if (connection >= 0) {
            bool is_sent = send_request(connection, parts, sizeof parts / sizeof *parts) == 0;
            result = is_sent ? receive_reply(connection, reply) : discard(connection, errno);
            error = errno;
        }
        errno = errno_before;
        if (result >= 0) return reply->error ? fail_with(reply->error) : result;
        if (error == ECONNREFUSED && is_about_all) return 0;
        if (error == ECONNREFUSED || error == EPIPE) break;
        if (error != ECONNRESET) return fail_with(error);
    }
    return refuse(*path ? path : "hdfs:", EIO, "the file server has ended, and what it had not published is lost");
}

int ask(struct request request, struct reply *reply) { return ask_after(NULL, NULL, request, reply); }

ssize_t ask_for_bytes(struct request request, void *buffer, size_t size) {
    int result = ask(request, &(struct reply){0});
    if (result < 0) return -1;
    ssize_t count = syscall(SYS_pread64, result, buffer, size, 0);
    syscall(SYS_close, result);
    return count;
}
