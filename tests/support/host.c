/* The program that most scenarios run. Its arguments are steps:
 *
 *   open NAME | lazy NAME | global NAME   dlopen; on failure print dlerror and exit 1
 *   try NAME                              dlopen; on failure print dlerror to stdout and go on
 *   call FUNCTION                         call it in the last library, and print its result
 *   close                                 dlclose the last library
 *   with FLAGS NAME                       dlopen; print "ok" or dlerror
 *   use N                                 make the Nth library of `with`, from 0, the last one
 *   maps                                  print the link map, without the guard and its stubs
 *   shell COMMAND                         run it and wait
 *   exit STATUS | kill
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* must(void* result) {
  if (result != NULL) return result;
  fprintf(stderr, "%s\n", dlerror());
  exit(1);
}

static void print_link_map(void) {
  for (const struct link_map* map = _r_debug.r_map; map != NULL; map = map->l_next) {
    const char* name = strrchr(map->l_name, '/');
    if (name != NULL && strstr(name, "torchguard") == NULL && strncmp(name, "/ld-", 4) != 0)
      puts(map->l_name);
  }
}

int main(int count, char** steps) {
  void* handle = NULL;
  void* handles[64];
  int handle_count = 0;
  setlocale(LC_ALL, "");
  setvbuf(stdout, NULL, _IONBF, 0);
  for (int i = 1; i < count; ++i) {
    const char* step = steps[i];
    if (strcmp(step, "open") == 0) handle = must(dlopen(steps[++i], RTLD_NOW));
    if (strcmp(step, "lazy") == 0) handle = must(dlopen(steps[++i], RTLD_LAZY));
    if (strcmp(step, "global") == 0) handle = must(dlopen(steps[++i], RTLD_NOW | RTLD_GLOBAL));
    if (strcmp(step, "try") == 0 && (handle = dlopen(steps[++i], RTLD_NOW)) == NULL) puts(dlerror());
    if (strcmp(step, "with") == 0) {
      handle = handles[handle_count++] = dlopen(steps[i + 2], atoi(steps[i + 1]));
      puts(handle != NULL ? "ok" : dlerror());
      i += 2;
    }
    if (strcmp(step, "use") == 0) handle = handles[atoi(steps[++i])];
    if (strcmp(step, "call") == 0) printf("%d\n", ((int (*)(void))must(dlsym(handle, steps[++i])))());
    if (strcmp(step, "close") == 0) dlclose(handle);
    if (strcmp(step, "maps") == 0) print_link_map();
    if (strcmp(step, "shell") == 0 && system(steps[++i]) != 0) return 3;
    if (strcmp(step, "exit") == 0) exit(atoi(steps[++i]));
    if (strcmp(step, "kill") == 0) raise(SIGKILL);
  }
  return 0;
}
