/* Calls a file from `uq export` through ONNX Runtime's C API.
 *
 *     cc band.c -I ORT/include -L ORT/lib -Wl,-rpath,ORT/lib -lonnxruntime -o band
 *     ./band sensor.onnx < window.txt
 *
 * The input is one window: a row for each step, oldest first, with the sensors in the order that
 * the program prints. The exit status is 0 with a band, 1 without one, and 2 after an error.
 */
#include <onnxruntime_c_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MEAN, LOWER, UPPER, OK, OUTPUTS, MOST_AXES = 8 };

static const OrtApi *ort;

static void fail(const char *message) {
    fprintf(stderr, "Error: %s\n", message);
    exit(2);
}

static void check(OrtStatus *status) {
    if (status) fail(ort->GetErrorMessage(status));
}

static void print_metadata(OrtSession *session, OrtAllocator *allocator, const char *key) {
    OrtModelMetadata *metadata;
    char *text;
    check(ort->SessionGetModelMetadata(session, &metadata));
    check(ort->ModelMetadataLookupCustomMetadataMap(metadata, allocator, key, &text));
    if (!text) fail("this file was not written by uq export");
    printf("# %s: %s\n", key, text);
    check(ort->AllocatorFree(allocator, text));
    ort->ReleaseModelMetadata(metadata);
}

static OrtValue *read_window(OrtSession *session, OrtAllocator *allocator) {
    OrtTypeInfo *type;
    const OrtTensorTypeAndShapeInfo *declared;
    int64_t shape[MOST_AXES];
    size_t axes, count = 1;
    check(ort->SessionGetInputTypeInfo(session, 0, &type));
    check(ort->CastTypeInfoToTensorInfo(type, &declared));
    check(ort->GetDimensionsCount(declared, &axes));
    if (axes > MOST_AXES) fail("the input has too many axes");
    check(ort->GetDimensions(declared, shape, axes));
    ort->ReleaseTypeInfo(type);
    shape[0] = 1; /* the number of windows */
    for (size_t axis = 0; axis < axes; axis++) count *= (size_t)shape[axis];

    OrtValue *window;
    void *data;
    char more;
    check(ort->CreateTensorAsOrtValue(
        allocator, shape, axes, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &window));
    check(ort->GetTensorMutableData(window, &data));
    for (size_t at = 0; at < count; at++)
        if (scanf("%f", (float *)data + at) != 1) fail("too few readings; write nan for a gap");
    if (scanf(" %c", &more) == 1) fail("more readings than one window holds");
    return window;
}

/* The fields have the precision of the training data, float or double. */
static void print_band(OrtValue **outputs) {
    OrtTensorTypeAndShapeInfo *found;
    ONNXTensorElementDataType type;
    size_t count;
    void *data[OK];
    check(ort->GetTensorTypeAndShape(outputs[MEAN], &found));
    check(ort->GetTensorElementType(found, &type));
    check(ort->GetTensorShapeElementCount(found, &count));
    ort->ReleaseTensorTypeAndShapeInfo(found);
    for (int part = MEAN; part < OK; part++)
        check(ort->GetTensorMutableData(outputs[part], &data[part]));

    bool doubles = type == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE;
    puts("# mean lower upper");
    for (size_t at = 0; at < count; at++)
        for (int part = MEAN; part < OK; part++) {
            double value = doubles ? ((double *)data[part])[at] : ((float *)data[part])[at];
            printf("%.17g%c", value, part == UPPER ? '\n' : ' ');
        }
}

int main(int argc, char **argv) {
    if (argc != 2) fail("usage: band sensor.onnx < window.txt");
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (!ort) fail("the ONNX Runtime library is older than its header");
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtSession *session;
    OrtAllocator *allocator;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "band", &environment));
    check(ort->CreateSessionOptions(&options));
    check(ort->CreateSession(environment, argv[1], options, &session));
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    print_metadata(session, allocator, "sensors");

    /* A controller keeps the session, and repeats the rest for each new window. */
    const char *input_names[] = {"readings"};
    const char *output_names[OUTPUTS] = {"mean", "lower", "upper", "ok"};
    OrtValue *window = read_window(session, allocator), *outputs[OUTPUTS] = {NULL};
    const OrtValue *inputs[] = {window};
    void *flags;
    check(ort->Run(session, NULL, input_names, inputs, 1, output_names, OUTPUTS, outputs));
    check(ort->GetTensorMutableData(outputs[OK], &flags));
    bool ok = *(bool *)flags;
    if (ok) {
        print_metadata(session, allocator, "guarantee");
        print_band(outputs);
    } else {
        puts("# No band: a reading is missing or unusual.");
    }

    for (int part = MEAN; part < OUTPUTS; part++) ort->ReleaseValue(outputs[part]);
    ort->ReleaseValue(window);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(environment);
    return ok ? 0 : 1;
}
