/* Makes the POSIX calls in a directory, without MPI, and prints their results. On HDFS they must be the same. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOW(call) show(#call, (long)(call))
/* Above the size that is fetched at once. */
enum { LARGE = 1500000 };

static const char *top;

static void show(const char *call, long result) {
    printf("%s: %ld %s\n", call, result, result < 0 ? strerror(errno) : "");
}

static char *in(const char *name) {
    char *path;
    return asprintf(&path, "%s/%s", top, name) < 0 ? NULL : path;
}

static void show_start(const char *name) {
    char text[64] = "";
    struct stat status;
    FILE *file = fopen(in(name), "r");
    SHOW(fread(text, 1, 20, file));
    SHOW(fstat(fileno(file), &status));
    printf("%s: %ld bytes, mode %o, '%s'\n", name, status.st_size, status.st_mode, text);
    SHOW(fclose(file));
}

static void names(void) {
    struct statx extended;
    struct statvfs space;
    SHOW(mkdir(in("d"), 0750));
    SHOW(mkdir(in("d"), 0777));
    SHOW(mkdir(in("none/d"), 0777));
    int directory = open(in("d"), O_RDONLY | O_DIRECTORY);
    SHOW(mkdirat(directory, "e", 0777));
    /* Flags that the compiler does not know make it call the fortified form. */
    volatile int reading = O_RDONLY;
    SHOW(close(openat(directory, "e/f", O_WRONLY | O_CREAT | O_EXCL, 0600)));
    SHOW(openat(directory, "e/f", O_WRONLY | O_CREAT | O_EXCL, 0600));
    SHOW(close(openat(directory, "e/f", reading)));
    SHOW(open(in("d/e/f/g"), reading));
    SHOW(truncate(in("d/e/f"), 5));
    SHOW(statx(directory, "e/f", 0, STATX_BASIC_STATS, &extended));
    printf("%llu %o\n", extended.stx_size, extended.stx_mode);
    SHOW(faccessat(directory, "e/f", R_OK | W_OK, 0));
    SHOW(access(in("d/e/f"), X_OK));
    SHOW(rmdir(in("d/e")));
    SHOW(unlink(in("d/e")));
    SHOW(renameat(directory, "e/f", AT_FDCWD, in("d/g")));
    SHOW(rename(in("d/g"), in("d/e")));
    SHOW(renameat2(directory, "e", directory, "g", RENAME_NOREPLACE));
    SHOW(statvfs(in("d"), &space));
    SHOW(space.f_bavail > 0 && space.f_bavail <= space.f_blocks);

    struct dirent **entries;
    int count = scandir(in("d"), &entries, NULL, alphasort);
    for (int i = 0; i < count; ++i) printf("%s %d\n", entries[i]->d_name, entries[i]->d_type);
    glob_t found;
    SHOW(glob(in("?/[e-g]"), GLOB_MARK, NULL, &found));
    for (size_t i = 0; i < found.gl_pathc; ++i) puts(found.gl_pathv[i] + strlen(top));
    SHOW(glob(in("d/x*"), 0, NULL, &found));
    SHOW(remove(in("d/e")));
    SHOW(unlinkat(directory, "g", 0));
    SHOW(remove(in("d/g")));
}

static void duplicates(void) {
    int file = creat(in("shared"), 0644), duplicate = dup(file);
    SHOW(write(file, "one ", 4));
    SHOW(close(file));
    fflush(stdout);
    if (!fork()) {
        dup2(duplicate, STDOUT_FILENO);
        execlp("printf", "printf", "two ", NULL);
    }
    wait(NULL);
    /* The file server is no child of the program's. */
    SHOW(wait(NULL));
    SHOW(write(duplicate, "three", 5));
    SHOW(close(duplicate));
    show_start("shared");
}

static void make_large(const char *name) {
    FILE *file = fopen(in(name), "wx");
    for (int line = 0; line < LARGE / 8; ++line) fprintf(file, "%07d ", line);
    SHOW(fclose(file));
}

static void large_file(void) {
    char word[8] = "";
    make_large("large");
    FILE *file = fopen(in("large"), "r+");
    SHOW(fseek(file, -8, SEEK_END));
    SHOW(fscanf(file, "%7s", word));
    puts(word);
    SHOW(pread(fileno(file), word, 7, 800));
    puts(word);
    SHOW(fseek(file, 8, SEEK_SET));
    SHOW(fputs("changed", file) >= 0);
    for (int turn = 0; turn < 3; ++turn) SHOW(fseek(file, 8, SEEK_CUR) | (fputs("more", file) < 0) ?: ftell(file));
    SHOW(fclose(file));
    show_start("large");

    int descriptor = open(in("large"), O_RDWR), duplicate = dup(descriptor);
    SHOW(fcntl(descriptor, F_GETFL) & O_ACCMODE);
    SHOW(read(descriptor, word, 2));
    fflush(stdout);
    if (!fork()) _exit(write(descriptor, "ab", 2) != 2);
    wait(NULL);
    SHOW(write(duplicate, "cd", 2));
    SHOW(lseek(descriptor, 0, SEEK_CUR));
    SHOW(close(descriptor) | close(duplicate));
    SHOW(write(descriptor = open(in("large"), O_RDONLY), "x", 1));

    file = fopen(in("large"), "a");
    SHOW(ftell(file));
    SHOW(fputs("end", file) >= 0);
    SHOW(fclose(file));
    SHOW(pread(descriptor, word, 7, LARGE - 4));
    puts(word);
    show_start("large");
}

static void count_words(int descriptor) {
    fflush(stdout);
    if (!fork()) {
        dup2(descriptor, STDIN_FILENO);
        execlp("wc", "wc", "-w", NULL);
    }
    wait(NULL);
}

static void rewinding(void) {
    make_large("rewound");
    int descriptor = open(in("rewound"), O_RDONLY);
    count_words(descriptor);
    SHOW(lseek(descriptor, 0, SEEK_SET));
    count_words(descriptor);
    SHOW(lseek(descriptor, 0, SEEK_CUR));
    SHOW(close(descriptor));
}

static void logs_and_times(void) {
    struct stat status;
    char name[32], word[8] = "";
    make_large("log");
    int descriptor = open(in("log"), O_WRONLY | O_APPEND);
    SHOW(dprintf(descriptor, "line %d\n", 1));
    SHOW(futimens(descriptor, (struct timespec[]){{5, 0}, {1000000000, 0}}));
    SHOW(close(descriptor));
    SHOW(stat(in("log"), &status) ?: status.st_mtime + status.st_size);
    sprintf(name, "/dev/fd/%d", open(in("log"), O_RDONLY));
    SHOW(read(open(name, O_RDONLY), word, 7));
    puts(word);
}

/* What it leaves open is for the exit to publish. */
static void unclosed(void) {
    int descriptor = open(in("mapped"), O_RDWR | O_CREAT, 0644);
    SHOW(ftruncate(descriptor, 6));
    char *mapped = mmap(NULL, 6, PROT_WRITE, MAP_SHARED, descriptor, 0);
    SHOW(close(descriptor));
    SHOW(access(in("mapped"), F_OK));
    memcpy(mapped, "mapped", 6);
    SHOW(freopen(in("shared"), "r", stdin) && getchar() == 'o');
    fputs("buffered", fopen(in("unclosed"), "w"));
    SHOW(freopen(in("output"), "w", stdout) != NULL);
}

int main(int argc, char **argv) {
    top = argv[argc - 1];
    umask(022);
    names();
    duplicates();
    large_file();
    rewinding();
    logs_and_times();
    unclosed();
}
