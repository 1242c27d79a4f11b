#include "eddy/v1/service.grpc.pb.h"
#include "server/services.h"

namespace eddy::server {
namespace {

using Context = Dispatcher::Context;

class Service final : public v1::EddyService::Service {
 public:
  explicit Service(Dispatcher dispatcher) : dispatcher_(dispatcher) {}

  EDDY_UNARY(GetServerInfo, GetServerInfoRequest, ServerInfo)
  EDDY_UNARY(LoadProgram, LoadProgramRequest, LoadedProgram)
  EDDY_UNARY(GetProgram, GetProgramRequest, LoadedProgram)
  EDDY_UNARY(ListPrograms, ListProgramsRequest, ListProgramsResponse)
  EDDY_UNARY(DeleteProgram, DeleteProgramRequest, DeleteProgramResponse)
  EDDY_UNARY(SaveProgram, SaveProgramRequest, SavedProgram)
  EDDY_UNARY(OpenSavedProgram, OpenSavedProgramRequest, LoadedProgram)
  EDDY_UNARY(ListSavedPrograms, ListSavedProgramsRequest, ListSavedProgramsResponse)
  EDDY_UNARY(DeleteSavedProgram, DeleteSavedProgramRequest, DeleteSavedProgramResponse)
  EDDY_UNARY(SplitProgram, SplitProgramRequest, Split)
  EDDY_UNARY(ListSavedValues, ListSavedValuesRequest, ListSavedValuesResponse)
  EDDY_UNARY(RenewLeases, RenewLeasesRequest, RenewLeasesResponse)
  EDDY_UNARY(Release, ReleaseRequest, ReleaseResponse)
  EDDY_STREAM(ExportProgram)
  EDDY_STREAM(Download)

#define EDDY_EXECUTION(Method)                                                                               \
  grpc::Status Method(Context* context, const v1::Method##Request* request, v1::Results* results) override { \
    return Executed(*context, *request, nullptr, *results);                                                  \
  }                                                                                                          \
  grpc::Status Stream##Method(Context* context, const v1::Method##Request* request,                          \
                              grpc::ServerWriter<v1::Event>* writer) override {                              \
    return Streamed(*context, *request, *writer);                                                            \
  }
  EDDY_EXECUTION(Run)
  EDDY_EXECUTION(Forward)
  EDDY_EXECUTION(Backward)
  EDDY_EXECUTION(ValueAndGrad)
#undef EDDY_EXECUTION

  grpc::Status Upload(Context* context, grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::RemoteValue* response) override {
    v1::UploadRequest first;
    const bool more = reader->Read(&first);
    const auto next = [&](v1::UploadRequest& request) { return more && reader->Read(&request); };
    return dispatcher_.Answer(*context, first, *response,
                              [&](Call& call) { return server::Upload(call, first, next, *response); });
  }

 private:
  template <typename Request>
  grpc::Status Executed(const Context& context, const Request& request, const Send<v1::Event>& send,
                        v1::Results& results) {
    return dispatcher_.Answer(context, request, results,
                              [&](Call& call) { return Execute(call, request, send, results); });
  }

  template <typename Request>
  grpc::Status Streamed(const Context& context, const Request& request, grpc::ServerWriter<v1::Event>& writer) {
    v1::Event last;
    const grpc::Status status = Executed(context, request, SendTo(writer), *last.mutable_results());
    if (status.ok()) writer.WriteLast(last, {});
    return status;
  }

  const Dispatcher dispatcher_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewEddyService(Dispatcher dispatcher) { return std::make_unique<Service>(dispatcher); }

}  // namespace eddy::server
