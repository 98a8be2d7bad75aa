package recipes_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/threadpool/threadpool/poolfx"
)

func ServeGRPC(lc poolfx.Intake, server *grpc.Server, listener net.Listener) {
	start := func() { go func() { _ = server.Serve(listener) }() }
	stop := func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		defer context.AfterFunc(ctx, server.Stop)()
		server.GracefulStop()
	}
	lc.Append(fx.StartStopHook(start, stop))
}

// An orderService borrows the messages of gRPC's own test service.
type orderService struct {
	pb.UnimplementedTestServiceServer
	orders Orders
}

func (s orderService) EmptyCall(ctx context.Context, _ *pb.Empty) (*pb.Empty, error) {
	if err := s.orders.Place(ctx, "7"); err != nil {
		return nil, status.Error(codes.Unavailable, "try again later")
	}
	return new(pb.Empty), nil
}

// StreamingOutputCall never ends by itself, and places an order as it is cut off.
func (s orderService) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	if err := stream.Send(new(pb.StreamingOutputCallResponse)); err != nil {
		return err
	}
	<-stream.Context().Done()
	return s.orders.Place(stream.Context(), "last")
}

func TestGRPC(t *testing.T) {
	s := openShop(t, fx.Invoke(ServeGRPC), fx.Provide(func(orders Orders) *grpc.Server {
		server := grpc.NewServer()
		pb.RegisterTestServiceServer(server, orderService{orders: orders})
		return server
	}))
	conn, err := grpc.NewClient("passthrough:///"+s.addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(t, err)
	defer conn.Close()
	client := pb.NewTestServiceClient(conn)

	for range capacity {
		_, err = client.EmptyCall(bg, new(pb.Empty))
		require.NoError(t, err)
	}
	_, err = client.EmptyCall(bg, new(pb.Empty))
	assert.Equal(t, codes.Unavailable, status.Code(err))
	stream, err := client.StreamingOutputCall(bg, new(pb.StreamingOutputCallRequest))
	require.NoError(t, err)
	_, err = stream.Recv()
	require.NoError(t, err)

	s.requireSavesAtStop(t, capacity+1)
}
