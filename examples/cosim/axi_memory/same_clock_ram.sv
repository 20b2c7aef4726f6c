// A RAM on AXI4-Lite that raises each answer's valid together with its request's ready, as many do. AXI asks for a
// clock between the two.
module same_clock_ram (
    input logic clk,
    input logic rst,

    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [23:0] s_axil_awaddr,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    input  logic [31:0] s_axil_wdata,
    input  logic [ 3:0] s_axil_wstrb,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,

    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    input  logic [23:0] s_axil_araddr,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,
    output logic [31:0] s_axil_rdata
);
  logic [31:0] words[0:(1<<22)-1];

  wire writes = s_axil_awvalid && s_axil_wvalid && !s_axil_bvalid;
  wire reads = s_axil_arvalid && !s_axil_rvalid;
  assign s_axil_wready = s_axil_awready;

  always_ff @(posedge clk) begin
    s_axil_awready <= writes;
    s_axil_bvalid  <= writes || (s_axil_bvalid && !s_axil_bready);
    s_axil_arready <= reads;
    s_axil_rvalid  <= reads || (s_axil_rvalid && !s_axil_rready);
    for (integer i = 0; i < 4; i = i + 1) begin
      if (writes && s_axil_wstrb[i]) words[s_axil_awaddr[23:2]][8*i+:8] <= s_axil_wdata[8*i+:8];
    end
    if (reads) s_axil_rdata <= words[s_axil_araddr[23:2]];
    if (rst) {s_axil_awready, s_axil_bvalid, s_axil_arready, s_axil_rvalid} <= '0;
  end
endmodule
