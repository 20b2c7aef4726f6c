// A tile's end of the fabric. It decodes one descriptor, walks its pattern, and moves a beat a clock between tile
// memory and the fabric, through one register. docs/rtl-blocks.md has the pins and their timing.
module ipu_exchange_port (
    input logic clk,
    input logic rst_n,

    input logic [4:0] cfg_bytes_per_cycle,
    input logic [4:0] cfg_broadcast_bytes_per_cycle,
    input logic [9:0] cfg_descriptor_cycles,

    input  logic        desc_valid,
    output logic        desc_ready,
    input  logic [31:0] desc_word,

    output logic         rd_valid,
    input  logic         rd_ready,
    output logic [ 23:0] rd_address,
    output logic [  4:0] rd_bytes,
    input  logic [127:0] rd_data,

    output logic         tx_valid,
    input  logic         tx_ready,
    output logic [  4:0] tx_bytes,
    output logic [127:0] tx_data,

    input  logic         rx_valid,
    output logic         rx_ready,
    output logic [  4:0] rx_bytes,
    input  logic [127:0] rx_data,

    output logic         wr_valid,
    input  logic         wr_ready,
    output logic [ 23:0] wr_address,
    output logic [  4:0] wr_bytes,
    output logic [127:0] wr_data,

    output logic done
);
  localparam logic [2:0] HEAD = 3'd0, RUN = 3'd1, ROUTE = 3'd2, COUNT = 3'd3, STRIDE = 3'd4, WALK = 3'd5, DRAIN = 3'd6;
  localparam logic [3:0] RECEIVE = 4'd1, STREAM_READ = 4'd2, LINK_RECEIVE = 4'd5, REMOTE_READ = 4'd6;
  localparam logic [3:0] REMOTE_WRITE = 4'd7, LINK_GATHER = 4'd10;

  logic [2:0] state;
  logic receives, broadcast;
  logic [1:0] route_words, depth, loop;
  logic [9:0] hold;

  // The pattern. Loop 0 is the innermost, and a base is where that loop's present pass began.
  logic [31:0] run, run_left;
  logic [23:0] count0, count1, left0, left1, left2;
  logic [23:0] stride0, stride1, stride2, base0, base1, base2, address;

  logic full;
  logic [4:0] beat_bytes;
  logic [127:0] beat;

  wire [3:0] kind = desc_word[27:24];
  wire [4:0] width = broadcast ? cfg_broadcast_bytes_per_cycle : cfg_bytes_per_cycle;
  wire ends_run = run_left <= {27'd0, width};
  wire [4:0] bytes = ends_run ? run_left[4:0] : width;
  wire has_room = !full || (receives ? wr_ready : tx_ready);
  wire moves = receives ? rx_valid && rx_ready : rd_valid && rd_ready;
  wire [23:0] next_base = left0 != 24'd1 ? base0 + stride0 : left1 != 24'd1 ? base1 + stride1 : base2 + stride2;

  assign desc_ready = state < WALK;
  assign rd_valid = state == WALK && !receives && has_room;
  assign rx_ready = state == WALK && receives && has_room;
  assign rd_address = address;
  assign rd_bytes = bytes;
  assign rx_bytes = bytes;
  assign tx_valid = full && !receives;
  assign wr_valid = full && receives;
  assign tx_bytes = beat_bytes;
  assign wr_bytes = beat_bytes;
  assign tx_data = beat;
  assign wr_data = beat;
  assign done = state == DRAIN && has_room && hold == 10'd0;

  always_ff @(posedge clk) begin
    if (!rst_n) begin
      full <= 1'b0;
      beat <= 128'd0;
      beat_bytes <= 5'd0;
      wr_address <= 24'd0;
    end else if (has_room) begin
      full <= moves;
      if (moves) begin
        beat <= receives ? rx_data : rd_data;
        beat_bytes <= bytes;
        wr_address <= address;
      end
    end
  end

  always_ff @(posedge clk) begin
    if (!rst_n) begin
      state <= HEAD;
      receives <= 1'b0;
      broadcast <= 1'b0;
      address <= 24'd0;
      run_left <= 32'd0;
    end else if (desc_ready) begin
      if (desc_valid) begin
        case (state)
          HEAD: begin
            {address, base0, base1, base2} <= {4{desc_word[23:0]}};
            {count0, count1, left0, left1, left2} <= {5{24'd1}};
            receives <= kind == RECEIVE || kind == STREAM_READ || kind == LINK_RECEIVE || kind == REMOTE_READ ||
                kind == LINK_GATHER;
            broadcast <= desc_word[31] && kind <= RECEIVE;
            route_words <= kind <= RECEIVE ? 2'd1 : kind == REMOTE_READ || kind == REMOTE_WRITE ? 2'd3 : 2'd2;
            depth <= desc_word[29:28];
            loop <= 2'd0;
            hold <= cfg_descriptor_cycles;
            state <= RUN;
          end
          RUN: begin
            {run, run_left} <= {2{desc_word}};
            state <= ROUTE;
          end
          // These words are for the fabric.
          ROUTE: begin
            route_words <= route_words - 2'd1;
            if (route_words == 2'd1) state <= depth == 2'd0 ? WALK : COUNT;
          end
          COUNT: begin
            if (loop == 2'd0) {count0, left0} <= {2{desc_word[23:0]}};
            else if (loop == 2'd1) {count1, left1} <= {2{desc_word[23:0]}};
            else left2 <= desc_word[23:0];
            state <= STRIDE;
          end
          default: begin
            if (loop == 2'd0) stride0 <= desc_word[23:0];
            else if (loop == 2'd1) stride1 <= desc_word[23:0];
            else stride2 <= desc_word[23:0];
            loop  <= loop + 2'd1;
            state <= loop + 2'd1 == depth ? WALK : COUNT;
          end
        endcase
      end
    end else begin
      if (hold != 10'd0) hold <= hold - 10'd1;
      if (done) state <= HEAD;
      if (moves && !ends_run) begin
        address  <= address + {19'd0, width};
        run_left <= run_left - {27'd0, width};
      end else if (moves && left0 == 24'd1 && left1 == 24'd1 && left2 == 24'd1) begin
        state <= DRAIN;
      end else if (moves) begin
        run_left <= run;
        address <= next_base;
        base0 <= next_base;
        left0 <= left0 == 24'd1 ? count0 : left0 - 24'd1;
        if (left0 == 24'd1) begin
          base1 <= next_base;
          left1 <= left1 == 24'd1 ? count1 : left1 - 24'd1;
          if (left1 == 24'd1) begin
            base2 <= next_base;
            left2 <= left2 - 24'd1;
          end
        end
      end
    end
  end
endmodule
