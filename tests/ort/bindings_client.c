/* Calls that ONNX Runtime's bindings make around each run. */
#include "client.h"

/* Node's addon makes one for WebGPU in every run, whatever the device. */
static void name_memories(void) {
    static const char *const NAMES[] = {
        "Cpu",         "CpuAligned4K", "Cuda",          "CudaPinned",   "Hip",
        "HipPinned",   "DML",          "OpenVINO_GPU",  "OpenVINO_CPU", "Cann",
        "WebGPU_Buf",  "WebNN_Ten",    "WebGPU_Buffer", "WebNN_Tensor", "OpenVINO_RT_NPU",
        "QnnHtpShared"};
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++) {
        OrtMemoryInfo *info = NULL;
        show_code(api->CreateMemoryInfo(NAMES[i], OrtDeviceAllocator, 3, OrtMemTypeDefault, &info),
                  NAMES[i]);
        if (!info)
            continue;
        const char *name;
        int id;
        OrtMemoryInfoDeviceType type;
        MUST(MemoryInfoGetName(info, &name));
        MUST(MemoryInfoGetId(info, &id));
        api->MemoryInfoGetDeviceType(info, &type);
        printf("%s %d: type %d, memory %d, vendor %x\n", name, id, (int)type,
               (int)api->MemoryInfoGetDeviceMemType(info), api->MemoryInfoGetVendorId(info));
        api->ReleaseMemoryInfo(info);
    }
}

static void show_devices(const char *what, const OrtEpDevice **devices, size_t count) {
    const OrtEpDevice *const *listed;
    size_t listed_count;
    MUST(GetEpDevices(env, &listed, &listed_count));
    printf("%s:", what);
    for (size_t i = 0; i < count; i++)
        printf(" %s%s", devices[i] ? api->EpDevice_EpName(devices[i]) : "none",
               devices[i] == listed[0] ? " (listed)" : "");
    printf("\n");
}

static void ask_for_devices(const OrtSession *session) {
    const OrtEpDevice *devices[5];
    MUST(SessionGetEpDeviceForInputs(session, devices, 5));
    show_devices("inputs", devices, 5);
    MUST(SessionGetEpDeviceForOutputs(session, devices, 1));
    show_devices("outputs", devices, 1);
    CODE(SessionGetEpDeviceForInputs(session, devices, 2));
    CODE(SessionGetEpDeviceForOutputs(session, devices, 2));
}

static void leave_inputs_out(OrtSession *session) {
    OrtValue *x = floats((float[]){-1, 2}, (int64_t[]){2}, 1), *y = NULL;
    show_value(run_x(session, x));
    CODE(Run(session, NULL, (const char *[]){"mask"}, (const OrtValue **)&x, 1, Y, 1, &y));
    api->ReleaseValue(x);
}

/* Rust's ort copies a tensor by binding it to an Identity model in the .ort format. */
static void copy_through_identity(void) {
    static char bytes[4096];
    FILE *file = fopen("identity.ort", "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    OrtSessionOptions *options = new_options();
    OrtSession *session;
    OrtIoBinding *binding;
    MUST(AddSessionConfigEntry(options, "session.use_ort_model_bytes_directly", "1"));
    MUST(CreateSessionFromArray(env, bytes, size, options, &session));
    OrtValue *from = floats((float[]){1, 2, 3, 4}, (int64_t[]){2, 2}, 2),
             *to = floats((float[4]){0}, (int64_t[]){2, 2}, 2);
    MUST(CreateIoBinding(session, &binding));
    MUST(BindInput(binding, "x", from));
    MUST(BindOutput(binding, "y", to));
    MUST(RunWithBinding(session, NULL, binding));
    api->ReleaseIoBinding(binding);
    show_value(to);
    api->ReleaseValue(from);
    api->ReleaseSession(session);
    api->ReleaseSessionOptions(options);
}

int main(void) {
    begin();
    name_memories();
    copy_through_identity();
    OrtSession *session = open_model("unread.onnx", new_options());
    ask_for_devices(session);
    leave_inputs_out(session);
    api->ReleaseSession(session);
    end();
}
