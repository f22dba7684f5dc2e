// LLVM's streams can ask terminfo about colours, which vartrack never has them do. Answering "no
// such terminal" here keeps libtinfo out of the extension's run-time dependencies.

int setupterm(const char *name, int descriptor, int *error) { return -1; }
int tigetnum(const char *capability) { return -1; }
void *set_curterm(void *terminal) { return 0; }
int del_curterm(void *terminal) { return -1; }
